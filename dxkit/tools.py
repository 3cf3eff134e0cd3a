"""What the built-in commands and loaders are made with, for those who write their own."""

from typing import TYPE_CHECKING

from dxkit.cli.flags import flags
from dxkit.cli.output import quietly, show
from dxkit.lazy import import_extra, imported_on_use
from dxkit.registry import components
from dxkit.words import quoted, text_table

if TYPE_CHECKING:
    from dxkit.api.components import make
    from dxkit.api.config import read_config
    from dxkit.api.examining import Examination, Examined, examine
    from dxkit.api.reopening import Batch, Reopened, reopen
    from dxkit.api.tables import write_csv
    from dxkit.model.watching import expose
    from dxkit.model.weights import load_weights
    from dxkit.runner.gradient import GradientAscent
    from dxkit.store.files import written
    from dxkit.text import read_text
else:
    __getattr__ = imported_on_use(
        __name__,
        {
            "dxkit.api.components": ["make"],
            "dxkit.api.config": ["read_config"],
            "dxkit.api.examining": ["Examination", "Examined", "examine"],
            "dxkit.api.reopening": ["Batch", "Reopened", "reopen"],
            "dxkit.api.tables": ["write_csv"],
            "dxkit.model.watching": ["expose"],
            "dxkit.model.weights": ["load_weights"],
            "dxkit.runner.gradient": ["GradientAscent"],
            "dxkit.store.files": ["written"],
            "dxkit.text": ["read_text"],
        },
    )

__all__ = [
    "Batch",
    "Examination",
    "Examined",
    "GradientAscent",
    "Reopened",
    "components",
    "examine",
    "expose",
    "flags",
    "import_extra",
    "imported_on_use",
    "load_weights",
    "make",
    "quietly",
    "quoted",
    "read_config",
    "read_text",
    "reopen",
    "show",
    "text_table",
    "write_csv",
    "written",
]
