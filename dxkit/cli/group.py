"""The `dxkit` group: plugins' commands, and what each kind of failure looks like."""

import io
import logging
import sys
import traceback
from enum import IntEnum
from typing import Any

import click

from dxkit.errors import InputError, suggest
from dxkit.registry import Registry


class ExitStatus(IntEnum):
    DONE = 0
    EXPECTATION_FAILED = 1
    BAD_INPUT = 2
    BUG = 3
    INTERRUPTED = 130


class Dxkit(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        log, handler = logging.getLogger("dxkit"), _Stderr()
        level = log.level
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors != "backslashreplace":
            # A pipe on Windows is in cp1252, which lacks most of the letters that names may hold.
            sys.stdout.reconfigure(errors="backslashreplace")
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
            click.echo(f"Error: {error}", err=True)
            ctx.exit(ExitStatus.BAD_INPUT)
        except KeyboardInterrupt as interrupt:
            notes = getattr(interrupt, "__notes__", ())
            click.echo(" ".join(["\nInterrupted.", *notes]), err=True)
            ctx.exit(ExitStatus.INTERRUPTED)
        except Exception:
            click.echo(traceback.format_exc(), err=True)
            click.echo("This is a bug in dxkit, or in the plugin named above.", err=True)
            ctx.exit(ExitStatus.BUG)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._summaries())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        if cmd_name in (known := self._summaries()):
            command = Registry().find("command", cmd_name).load()
            if not isinstance(command, click.Command):
                raise InputError(f"The command {cmd_name} is not a click command. Mend its plugin.")
            return command
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        raise InputError(f"There is no command named {cmd_name}. {suggest(cmd_name, known)}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # From the plugins' records, so that help imports none of their commands.
        with formatter.section("Commands"):
            formatter.write_dl(list(self._summaries().items()))

    def _summaries(self) -> dict[str, str]:
        summaries = {name: one.get_short_help_str(80) for name, one in self.commands.items()}
        for name, entries in Registry().of_kind("command").items():
            summaries.setdefault(name, entries[0].component.summary)
        return summaries


class _Stderr(logging.Handler):
    """Says each thing once, though a command may load its models several times."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        if text not in self._said:
            self._said.add(text)
            click.echo(text, err=True)
