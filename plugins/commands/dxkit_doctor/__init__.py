"""Getting started: `dxkit init` and `dxkit check`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import dxkit
from dxkit import tools

if TYPE_CHECKING:
    from dxkit_doctor.checking import check
else:
    __getattr__ = tools.imported_on_use(__name__, {".checking": ["check"]})

__all__ = ["check"]


@dxkit.hookimpl
def dxkit_commands() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "check", "dxkit_doctor.commands:check", "Show what dxkit sees in models, and what to mend."
    )
    yield dxkit.Component("init", "dxkit_doctor.commands:init", "Write a commented dxkit.toml.")
