"""Names from the core that import torch."""

from dxkit.api.examine import Examination, Examined, examine, resolve
from dxkit.api.reopen import reopen
from dxkit.api.reopened import Batch, Reopened
from dxkit.api.results import open_run
from dxkit.api.searching import Found, find, store
from dxkit.loading.components import make
from dxkit.model.devices import OutOfMemoryError
from dxkit.model.exposing import expose, exposed_to
from dxkit.model.failures import BatchSizeError, FailedInputsError
from dxkit.model.reductions import Reduction
from dxkit.model.rounding import differs
from dxkit.model.watchdog import stoppable, watchdog
from dxkit.output.tables import write_csv
from dxkit.protocols.constraint import climb
from dxkit.protocols.runtime import coarsest
from dxkit.runner.ascent.loop import GradientAscent
from dxkit.runner.boundary import BoundarySearch
from dxkit.runner.gradients import gradient_of
from dxkit.runner.loop import ActiveBatch, batches, criteria_to_keep, hand_to, offer
from dxkit.store.folder import remove_run, require_room

__all__ = [
    "ActiveBatch",
    "Batch",
    "BatchSizeError",
    "BoundarySearch",
    "Examination",
    "Examined",
    "FailedInputsError",
    "Found",
    "GradientAscent",
    "OutOfMemoryError",
    "Reduction",
    "Reopened",
    "batches",
    "climb",
    "coarsest",
    "criteria_to_keep",
    "differs",
    "examine",
    "expose",
    "exposed_to",
    "find",
    "gradient_of",
    "hand_to",
    "make",
    "offer",
    "open_run",
    "remove_run",
    "reopen",
    "require_room",
    "resolve",
    "stoppable",
    "store",
    "watchdog",
    "write_csv",
]
