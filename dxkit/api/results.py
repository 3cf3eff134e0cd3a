"""A stored run and its findings. Nothing here loads a model, or code that the run names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dxkit.api.components import is_object_label, make
from dxkit.api.header import restored
from dxkit.api.summary import summarise
from dxkit.api.summary_text import summary_text
from dxkit.errors import InputError
from dxkit.protocols.constraint import Recipe
from dxkit.protocols.domain import Domain
from dxkit.protocols.ledger import StoredFinding
from dxkit.protocols.oracle import Fault
from dxkit.registry import Registry
from dxkit.runner.seeds import place_of
from dxkit.specs.references import is_reference
from dxkit.specs.spec import Spec
from dxkit.store.database import damaged
from dxkit.store.reader import Reader


@dataclass(frozen=True, eq=False)
class Finding:
    """`seed` and `input` are the domain's records, as are any `companions` of the input, by name.

    Answers and outputs are by model.
    """

    id: int
    seed_index: int
    seed_name: str
    label: int | None
    constraint: str
    steps: int
    seed: Any
    input: Any
    recipe: Recipe
    faults: list[Fault]
    seed_answers: Mapping[str, str]
    answers: Mapping[str, str]
    seed_outputs: Mapping[str, np.ndarray]
    outputs: Mapping[str, np.ndarray]
    companions: Mapping[str, Any]
    _domain: Domain = field(repr=False)

    @property
    def change(self) -> str:
        """How the input differs from its seed, and each companion from it, in words."""
        if not hasattr(self._domain, "describe"):
            return ""
        changes = [self._domain.describe(self.seed, self.input, self.recipe)]
        for name, record in self.companions.items():
            changes.append(f"{name} ({self._domain.describe(self.input, record, {})})")
        return "; ".join(filter(None, changes))


class _Table(Sequence[Finding]):
    def __init__(
        self, reader: Reader, table: str, decode: Callable[[int, StoredFinding], Finding]
    ) -> None:
        self._reader, self._table, self._decode = reader, table, decode

    def __len__(self) -> int:
        return self._reader.count(self._table)

    def __iter__(self) -> Iterator[Finding]:
        for page in self._reader.pages(table=self._table):
            yield from (self._decode(*entry) for entry in page)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[number] for number in range(len(self))[position]]
        pages = self._reader.pages(range(len(self))[position], size=1, table=self._table)
        return self._decode(*next(pages)[0])


class Run(_Table):
    """A run folder, as a sequence of `Finding`s that is read as it is used.

    Pass `domain` if the run was made with one that is not installed as a plugin.
    """

    def __init__(self, path: str | PathLike[str], *, domain: Domain | str | None = None) -> None:
        super().__init__(Reader(Path(path).expanduser()), "findings", self._finding)
        self._given_domain = domain
        self.path = self._reader.folder

    @property
    def settings(self) -> dict[str, Any]:
        """As resolved when the run started, with `<Class>` for each Python object."""
        return dict(self._reader.header["settings"])

    @cached_property
    def domain(self) -> Domain:
        spec = self.settings["domain"]
        if self._given_domain is not None:
            spec = self._given_domain
        elif is_object_label(spec) or is_reference(Spec.parse(spec).name):
            raise InputError(
                f"{self.path} was made with the domain {spec}, which is not a plugin, and opening "
                "a run never imports code by itself. Name it again: --domain, or domain= in Python."
            )
        return restored(make(Registry(), "domain", spec), self._reader)

    def summary(self) -> dict[str, Any]:
        """What `dxkit run --json` prints."""
        return summarise(self._reader)

    def __str__(self) -> str:
        return summary_text(self.summary(), self._reader.header)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def kept(self) -> Sequence[Finding]:
        """Inputs stored under `keep_coverage`. They have the fields of findings, and no faults."""
        return _Table(self._reader, "kept", self._finding)

    def _finding(self, number: int, stored: StoredFinding) -> Finding:
        domain = self.domain
        try:
            seed, changed = domain.decode(stored.seed), domain.decode(stored.input)
            before, after = self._by_model(stored.seed_outputs), self._by_model(stored.outputs)
            beside = {name: domain.decode(one) for name, one in stored.companions.items()}
        except ValueError as error:
            raise damaged(self._reader.path, f"finding {number}: {error}") from error
        return Finding(
            id=number,
            seed_index=place_of(stored.seed_index, self._reader.header["skipped"]),
            seed_name=stored.seed_name,
            label=stored.label,
            constraint=stored.constraint,
            steps=stored.steps,
            seed=seed,
            input=changed,
            recipe=stored.recipe,
            faults=list(stored.faults),
            seed_answers=stored.seed_answers,
            answers=stored.answers,
            seed_outputs=before,
            outputs=after,
            companions=beside,
            _domain=domain,
        )

    def _by_model(self, packed: bytes) -> dict[str, np.ndarray]:
        values, outputs = np.frombuffer(packed, "<f4").copy(), {}
        for name, width in self._reader.header["outputs"].items():
            outputs[name], values = values[:width], values[width:]
        return outputs
