"""What the built-in plugins are made with, for those who write their own."""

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
    from dxkit.output.junit import write_junit
    from dxkit.output.tables import write_csv
    from dxkit.runner.ascent.loop import GradientAscent
    from dxkit.settings.config import read_config
    from dxkit.store.files import written
    from dxkit.text import read_text
    from dxkit.tools.array_files import ArrayFile
    from dxkit.tools.chains import Chains
    from dxkit.tools.classes import Classes
    from dxkit.tools.items import Items
    from dxkit.tools.model_files import DeclaredShape, existing_file, explain_load_errors
    from dxkit.tools.moves import random_moves
    from dxkit.tools.offering import criteria_to_keep, offer
    from dxkit.tools.rivals import (
        best_of_others,
        common_width,
        pair_routes,
        require_rivals,
        stack_outputs,
    )
    from dxkit.tools.runs import class_probabilities, open_run
    from dxkit.tools.signature import DeclaredInput, DeclaredInputs, with_first_output
    from dxkit.tools.training import train_network
else:
    __getattr__ = imported_on_use(
        __name__,
        {
            "dxkit.loading.components": ["make"],
            "dxkit.settings.config": ["read_config"],
            "dxkit.api.examine": ["Examination", "Examined", "examine"],
            "dxkit.api.reopen": ["Batch", "Reopened", "reopen"],
            "dxkit.output.junit": ["write_junit"],
            "dxkit.output.tables": ["write_csv"],
            "dxkit.model.watching": ["expose"],
            "dxkit.model.weights": ["load_weights"],
            "dxkit.runner.ascent.loop": ["GradientAscent"],
            "dxkit.store.files": ["written"],
            "dxkit.text": ["read_text"],
            ".array_files": ["ArrayFile"],
            ".chains": ["Chains"],
            ".classes": ["Classes"],
            ".items": ["Items"],
            ".model_files": ["DeclaredShape", "existing_file", "explain_load_errors"],
            ".signature": ["DeclaredInput", "DeclaredInputs", "with_first_output"],
            ".moves": ["random_moves"],
            ".offering": ["criteria_to_keep", "offer"],
            ".rivals": [
                "best_of_others",
                "common_width",
                "pair_routes",
                "require_rivals",
                "stack_outputs",
            ],
            ".runs": ["class_probabilities", "open_run"],
            ".training": ["train_network"],
        },
    )

__all__ = [
    "ArrayFile",
    "Batch",
    "Chains",
    "Classes",
    "DeclaredInput",
    "DeclaredInputs",
    "DeclaredShape",
    "Examination",
    "Examined",
    "GradientAscent",
    "Items",
    "Reopened",
    "best_of_others",
    "class_probabilities",
    "common_width",
    "components",
    "criteria_to_keep",
    "examine",
    "existing_file",
    "explain_load_errors",
    "expose",
    "flags",
    "import_extra",
    "imported_on_use",
    "load_weights",
    "make",
    "offer",
    "open_run",
    "pair_routes",
    "quietly",
    "quoted",
    "random_moves",
    "read_config",
    "read_text",
    "reopen",
    "require_rivals",
    "show",
    "stack_outputs",
    "text_table",
    "train_network",
    "with_first_output",
    "write_csv",
    "write_junit",
    "written",
]
