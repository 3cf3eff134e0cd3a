"""Getting started: `dxkit init` and `dxkit check`."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_commands() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "check", "dxkit_doctor.commands:check", "Show what dxkit sees in models, and what to mend."
    )
    yield dxkit.Component("init", "dxkit_doctor.commands:init", "Write a commented dxkit.toml.")
