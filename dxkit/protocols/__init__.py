"""What each kind of component offers, and what it is given. No component inherits from these."""

from dxkit.protocols.activations import Activations, Layer, channel_means
from dxkit.protocols.case import Case, Evaluation, Outputs, Rows, select_rows, where_rows
from dxkit.protocols.constraint import Ascent, Constraint, Recipe
from dxkit.protocols.criterion import Criterion
from dxkit.protocols.domain import Domain
from dxkit.protocols.executor import Executor
from dxkit.protocols.inputs import Inputs
from dxkit.protocols.mutator import Mutator
from dxkit.protocols.objective import Objective
from dxkit.protocols.oracle import Fault, Oracle
from dxkit.protocols.reader import Reader, Unlabelled
from dxkit.protocols.setup import Setup
from dxkit.protocols.strategy import Search, Strategy

__all__ = [
    "Activations",
    "Ascent",
    "Case",
    "Constraint",
    "Criterion",
    "Domain",
    "Evaluation",
    "Executor",
    "Fault",
    "Inputs",
    "Layer",
    "Mutator",
    "Objective",
    "Oracle",
    "Outputs",
    "Reader",
    "Recipe",
    "Rows",
    "Search",
    "Setup",
    "Strategy",
    "Unlabelled",
    "channel_means",
    "select_rows",
    "where_rows",
]
