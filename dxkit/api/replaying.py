"""`dxkit.replay`."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from dxkit.api.components import as_list, is_object_label, labels, make
from dxkit.api.header import announce_code, restored, where_it_ran
from dxkit.api.models import load_models, model_list
from dxkit.api.results import Run
from dxkit.errors import InputError
from dxkit.model.model import Model, fingerprint
from dxkit.model.probe import Probe
from dxkit.protocols.case import Case
from dxkit.protocols.constraint import Constraint
from dxkit.protocols.domain import Domain
from dxkit.protocols.ledger import StoredFinding
from dxkit.protocols.oracle import Oracle
from dxkit.registry import Registry
from dxkit.runner.confirm import contains, judge
from dxkit.runner.panel import Panel, first_non_finite
from dxkit.runner.preparing import prepare, setup_of
from dxkit.runner.seeds import SAMPLE_SIZE, read_back
from dxkit.store.database import damaged
from dxkit.store.reader import Reader

log = logging.getLogger("dxkit")


@dataclass(frozen=True)
class Replay:
    """`lost` holds the ids of findings that no longer show a fault within their constraint."""

    findings: int
    reproduced: int
    lost: tuple[int, ...]


def replay(
    run: Run | str | PathLike[str],
    models: Any = None,
    *,
    domain: Any = None,
    constraints: Any = None,
    mutators: Any = None,
    oracle: Any = None,
    device: str | None = None,
) -> Replay:
    """Run every stored finding through the models again: the run's own, or `models`.

    This imports the code that the run names. Pass again whatever was a Python object.
    """
    reader = Reader(run.path if isinstance(run, Run) else Path(run).expanduser())
    stored, registry = reader.header["settings"], Registry()
    if domain is None and isinstance(run, Run) and is_object_label(stored["domain"]):
        domain = run.domain
    specs = [stored["domain"], stored["oracle"], *stored["constraints"], *stored["mutators"]]
    announce_code(stored["models"] if models is None else (), specs)

    def component(kind: str, chosen: Any, spec: str) -> Any:
        if chosen is not None:
            return make(registry, kind, chosen)
        with where_it_ran(reader.header):
            return make(registry, kind, spec)

    domain = restored(component("domain", domain, stored["domain"]), reader)
    oracle = component("oracle", oracle, stored["oracle"])

    def several(kind: str, chosen: Any) -> dict[str, Any]:
        passed, specs = as_list(chosen) if chosen is not None else [], stored[f"{kind}s"]
        given = dict(zip(labels(passed), passed, strict=True))
        if unknown := given.keys() - set(specs):
            raise InputError(
                f"{reader.folder} has no {kind} {min(unknown)}. "
                f"Pass those that it was made with: {', '.join(specs) or 'none'}."
            )
        return {spec: component(kind, given.get(spec), spec) for spec in specs}

    limits, mutators = several("constraint", constraints), several("mutator", mutators)
    if models is None:
        with where_it_ran(reader.header):
            loaded = load_models(registry, stored["models"], device)
        _warn_of_changes(loaded.values(), reader)
    else:
        loaded = load_models(registry, model_list(models), device)
    return _Replayer(reader, loaded, domain, oracle, limits, mutators).replay()


def _warn_of_changes(models: Iterable[Model], reader: Reader) -> None:
    for model, before in zip(models, reader.header["models"], strict=True):
        if fingerprint(model) != before["fingerprint"]:
            log.warning("The model %s has other weights than when the run was made.", model.name)


class _Replayer:
    def __init__(
        self,
        reader: Reader,
        models: Mapping[str, Model],
        domain: Domain,
        oracle: Oracle,
        constraints: Mapping[str, Constraint],
        mutators: Mapping[str, Any],
    ) -> None:
        self.reader, self.domain, self.oracle, self.constraints = (
            reader,
            domain,
            oracle,
            constraints,
        )
        self._has_labels = reader.header["labels_digest"] is not None
        first = next(reader.pages(size=SAMPLE_SIZE), [])
        sample = self._read([finding.seed for _, finding in first] or [reader.first_seed()])
        self.panel = Panel({name: Probe(model, sample) for name, model in models.items()}, {})
        labels = torch.zeros(len(sample), dtype=torch.long) if self._has_labels else None
        case = Case(torch.arange(len(sample)), sample, self.panel.observe(sample).outputs, labels)
        setup = replace(setup_of(oracle, domain, self.panel, case), mutators=mutators)
        prepare(constraints.values(), setup, self.panel)

    def replay(self) -> Replay:
        count, lost = 0, []
        for page in self.reader.pages(size=self.panel.batch_size()):
            count += len(page)
            for spec, constraint in self.constraints.items():
                if findings := {number: one for number, one in page if one.constraint == spec}:
                    holds = self._hold(findings, constraint)
                    lost += [
                        number for number, held in zip(findings, holds, strict=True) if not held
                    ]
        return Replay(count, count - len(lost), tuple(sorted(lost)))

    def _hold(self, findings: Mapping[int, StoredFinding], constraint: Constraint) -> list[bool]:
        stored = list(findings.values())
        seeds = self._read([finding.seed for finding in stored])
        inputs = self._read([finding.input for finding in stored])
        index = torch.tensor([finding.seed_index for finding in stored])
        labels = torch.tensor([finding.label for finding in stored]) if self._has_labels else None
        case = Case(index, seeds, self.panel.observe(seeds).outputs, labels)
        outputs = self.panel.observe(inputs).outputs
        broken = first_non_finite(outputs) or first_non_finite(case.outputs)
        if broken and not getattr(self.oracle, "allows_non_finite", False):
            raise InputError(
                f"The model {broken[0]} gives NaN or infinity for finding "
                f"{list(findings)[broken[1]]} or its seed. Check its weights."
            )
        within = contains(constraint, case, inputs, [finding.recipe for finding in stored])
        return (judge(self.oracle, outputs, case) & within).tolist()

    def _read(self, stored: list[bytes]) -> torch.Tensor:
        try:
            return read_back(self.domain, stored)
        except ValueError as error:
            raise damaged(self.reader.path, error) from error
