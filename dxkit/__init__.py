"""Find the inputs on which neural networks go wrong, without labels.

Authors of components also have `dxkit.protocols` and `dxkit.testing`, and authors of commands and
loaders `dxkit.tools`. Every other module is private.
"""

from typing import TYPE_CHECKING

from dxkit.errors import InputError
from dxkit.hookspecs import Component, hookimpl
from dxkit.lazy import imported_on_use

# So that plugins can announce components, and `dxkit --help` list them, without loading torch.
if TYPE_CHECKING:
    from dxkit.api.coverage import coverage
    from dxkit.api.export import export
    from dxkit.api.measurement import Measurement
    from dxkit.api.replay import Replay, replay
    from dxkit.api.results import Finding, Run
    from dxkit.api.run import run
    from dxkit.model.model import Model
    from dxkit.protocols import Activations, Fault
else:
    __getattr__ = imported_on_use(
        __name__,
        {
            ".api.export": ["export"],
            ".api.measurement": ["Measurement"],
            ".api.coverage": ["coverage"],
            ".api.replay": ["Replay", "replay"],
            ".api.results": ["Finding", "Run"],
            ".api.run": ["run"],
            ".model.model": ["Model"],
            ".protocols": ["Activations", "Fault"],
            ".testing": [],
            ".tools": [],
        },
    )

__all__ = [
    "Activations",
    "Component",
    "Fault",
    "Finding",
    "InputError",
    "Measurement",
    "Model",
    "Replay",
    "Run",
    "coverage",
    "export",
    "hookimpl",
    "replay",
    "run",
]


def __dir__() -> list[str]:
    return __all__
