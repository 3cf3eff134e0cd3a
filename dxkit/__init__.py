"""Find the inputs on which neural networks go wrong, without labels.

Every public name is here. They are imported on first use, so that plugins can announce their
components, and `dxkit --help` can list them, without loading torch.
"""

from typing import TYPE_CHECKING

from dxkit.lazy import imported_on_use

if TYPE_CHECKING:
    from dxkit.api.config import read_config
    from dxkit.api.examining import Examination, Examined, examine
    from dxkit.api.exporting import export
    from dxkit.api.measurement import Measurement
    from dxkit.api.measuring import coverage
    from dxkit.api.reopening import Batch, Reopened, reopen
    from dxkit.api.replaying import Replay, replay
    from dxkit.api.results import Finding, Run
    from dxkit.api.running import run
    from dxkit.api.tables import write_csv
    from dxkit.errors import InputError
    from dxkit.hookspecs import Component, hookimpl
    from dxkit.model.model import Model
    from dxkit.model.watching import expose
    from dxkit.model.weights import load_weights
    from dxkit.protocols.activations import Activations, Layer
    from dxkit.protocols.case import Case, Evaluation, Outputs, Rows
    from dxkit.protocols.constraint import Ascent, Constraint, Recipe
    from dxkit.protocols.criterion import Criterion
    from dxkit.protocols.domain import Domain
    from dxkit.protocols.executor import Executor
    from dxkit.protocols.inputs import Inputs
    from dxkit.protocols.mutator import Mutator
    from dxkit.protocols.objective import Objective
    from dxkit.protocols.oracle import Fault, Oracle
    from dxkit.protocols.setup import Setup
    from dxkit.protocols.strategy import Search, Strategy
    from dxkit.registry import components
    from dxkit.runner.gradient import GradientAscent
    from dxkit.text import read_text

__all__ = [
    "Activations",
    "Ascent",
    "Batch",
    "Case",
    "Component",
    "Constraint",
    "Criterion",
    "Domain",
    "Evaluation",
    "Examination",
    "Examined",
    "Executor",
    "Fault",
    "Finding",
    "GradientAscent",
    "InputError",
    "Inputs",
    "Layer",
    "Measurement",
    "Model",
    "Mutator",
    "Objective",
    "Oracle",
    "Outputs",
    "Recipe",
    "Reopened",
    "Replay",
    "Rows",
    "Run",
    "Search",
    "Setup",
    "Strategy",
    "components",
    "coverage",
    "examine",
    "export",
    "expose",
    "hookimpl",
    "imported_on_use",
    "load_weights",
    "read_config",
    "read_text",
    "reopen",
    "replay",
    "run",
    "write_csv",
]

_HOMES = {
    "api.config": ["read_config"],
    "api.examining": ["Examination", "Examined", "examine"],
    "api.exporting": ["export"],
    "api.measurement": ["Measurement"],
    "api.measuring": ["coverage"],
    "api.reopening": ["Batch", "Reopened", "reopen"],
    "api.replaying": ["Replay", "replay"],
    "api.results": ["Finding", "Run"],
    "api.running": ["run"],
    "api.tables": ["write_csv"],
    "errors": ["InputError"],
    "hookspecs": ["Component", "hookimpl"],
    "lazy": ["imported_on_use"],
    "model.model": ["Model"],
    "model.watching": ["expose"],
    "model.weights": ["load_weights"],
    "protocols.activations": ["Activations", "Layer"],
    "protocols.case": ["Case", "Evaluation", "Outputs", "Rows"],
    "protocols.constraint": ["Ascent", "Constraint", "Recipe"],
    "protocols.criterion": ["Criterion"],
    "protocols.domain": ["Domain"],
    "protocols.executor": ["Executor"],
    "protocols.inputs": ["Inputs"],
    "protocols.mutator": ["Mutator"],
    "protocols.objective": ["Objective"],
    "protocols.oracle": ["Fault", "Oracle"],
    "protocols.setup": ["Setup"],
    "protocols.strategy": ["Search", "Strategy"],
    "registry": ["components"],
    "runner.gradient": ["GradientAscent"],
    "text": ["read_text"],
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = imported_on_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
