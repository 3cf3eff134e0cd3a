"""One operation of a graph, and the error for those that cannot be run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


class UnsupportedError(Exception):
    """The graph uses what the stand-in cannot run. `causes` names each such thing once."""

    def __init__(self, causes: Iterable[str]) -> None:
        self.causes = tuple(sorted(set(causes)))
        super().__init__(self.causes)

    def __str__(self) -> str:
        return "not supported: " + ", ".join(self.causes)


@dataclass(frozen=True)
class Node:
    """`operator` is "Conv" or "com.microsoft.QGemm". An input or output left out is ""."""

    name: str
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
