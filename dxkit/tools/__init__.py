"""What the built-in commands and loaders are made with, for those who write their own."""

from typing import TYPE_CHECKING

from dxkit.cli.flags import flags
from dxkit.cli.output import quietly, show
from dxkit.lazy import import_extra, imported_on_use
from dxkit.output.words import quoted, text_table
from dxkit.registry import components

if TYPE_CHECKING:
    from dxkit.api.examine import Examination, Examined, examine
    from dxkit.api.reopen import Batch, Reopened, reopen
    from dxkit.loading.components import make
    from dxkit.model.watching import expose
    from dxkit.model.weights import load_weights
    from dxkit.output.tables import write_csv
    from dxkit.runner.ascent.loop import GradientAscent
    from dxkit.settings.config import read_config
    from dxkit.store.files import written
    from dxkit.text import read_text
else:
    __getattr__ = imported_on_use(
        __name__,
        {
            "dxkit.loading.components": ["make"],
            "dxkit.settings.config": ["read_config"],
            "dxkit.api.examine": ["Examination", "Examined", "examine"],
            "dxkit.api.reopen": ["Batch", "Reopened", "reopen"],
            "dxkit.output.tables": ["write_csv"],
            "dxkit.model.watching": ["expose"],
            "dxkit.model.weights": ["load_weights"],
            "dxkit.runner.ascent.loop": ["GradientAscent"],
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
