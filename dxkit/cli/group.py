"""The `dxkit` group: plugins' commands, and what each kind of failure looks like."""

import atexit
import gc
import io
import logging
import sys
import traceback
from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from typing import Any

import click

from dxkit.errors import InputError, suggest
from dxkit.output.terminal import echo
from dxkit.registry import Registry


class ExitStatus(IntEnum):
    DONE = 0
    EXPECTATION_FAILED = 1
    BAD_INPUT = 2
    BUG = 3
    INTERRUPTED = 130


# What a command's `group` may name, in the order of --help. Any other text is its own heading.
HEADINGS = {
    "start": "Start here",
    "setup": "Set up a search",
    "findings": "Look at what a search found",
    "fix": "Fix a model",
    "measure": "Measure test inputs and search methods",
    "examples": "Examples, and plugins of your own",
}
UNGROUPED = "Commands from other packages"


class Dxkit(click.Group):
    def __init__(self, *, own: Mapping[click.Command, str], **kwargs: Any) -> None:
        """`own` holds the core's commands, each with its group."""
        super().__init__(commands=list(own), **kwargs)
        self._own = own

    def main(self, *args: Any, **kwargs: Any) -> Any:
        log, handler = logging.getLogger("dxkit"), _Stderr()
        level = log.level
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors != "backslashreplace":
            # A pipe on Windows is in cp1252, which lacks most of the letters that names may hold.
            sys.stdout.reconfigure(errors="backslashreplace")
        _spare_full_collections()
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            return super().main(*args, **kwargs)
        finally:
            log.removeHandler(handler)
            log.setLevel(level)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except InputError as error:
            echo(f"Error: {error}", err=True)
            ctx.exit(ExitStatus.BAD_INPUT)
        except KeyboardInterrupt as interrupt:
            notes = getattr(interrupt, "__notes__", ())
            echo(" ".join(["\nInterrupted.", *notes]), err=True)
            ctx.exit(ExitStatus.INTERRUPTED)
        except Exception:
            echo(traceback.format_exc(), err=True)
            echo("This is a bug in dxkit, or in the plugin named above.", err=True)
            ctx.exit(ExitStatus.BUG)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._listed())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        if cmd_name in (known := self._listed()):
            command = Registry().find("command", cmd_name).load()
            if not isinstance(command, click.Command):
                raise InputError(f"The command {cmd_name} is not a click command. Fix its plugin.")
            return command
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        raise InputError(f"There is no command named {cmd_name}. {suggest(cmd_name, known)}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # From the plugins' records, so that help imports none of their commands.
        listed, rows = self._listed(), defaultdict(list)
        width = max(map(len, listed))
        for name, (group, summary) in sorted(listed.items()):
            rows[HEADINGS.get(group, group or UNGROUPED)].append((name.ljust(width), summary))
        for heading in dict.fromkeys(
            [*HEADINGS.values(), *sorted(rows.keys() - {UNGROUPED}), UNGROUPED]
        ):
            if heading in rows:
                with formatter.section(heading):
                    formatter.write_dl(rows[heading])

    def _listed(self) -> dict[str, tuple[str, str]]:
        """Each command's group and summary."""
        listed = {
            str(one.name): (group, one.get_short_help_str(80)) for one, group in self._own.items()
        }
        for name, (first, *_) in Registry().of_kind("command").items():
            listed.setdefault(name, (first.component.group, first.component.summary))
        return listed


@cache
def _spare_full_collections() -> None:
    """Python would walk through all of torch time and again while importing it, and on exit."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


class _Stderr(logging.Handler):
    """Says each thing once, though a command may load its models several times."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        if text not in self._said:
            self._said.add(text)
            echo(text, err=True)
