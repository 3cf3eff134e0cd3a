from pathlib import Path
from typing import Any, Literal

import click

from dxkit.cli import shared
from dxkit.cli.group import ExitStatus
from dxkit.errors import InputError


@click.command()
@click.argument("run", type=shared.PATH)
@shared.models_option
@click.option(
    "--expect",
    type=click.Choice(["same", "fixed"]),
    default="same",
    show_default=True,
    help="Exit with 1 unless every finding still holds (same), or none does (fixed).",
)
@click.option(
    "--junit", type=shared.PATH, metavar="FILE.xml", help="Also write a test result for each fault."
)
@shared.device_option
@shared.json_option
def replay(
    run: Path, expect: Literal["same", "fixed"], junit: Path | None, as_json: bool, **flags: Any
) -> None:
    """Check a run's findings again, on its own models or on others.

    This imports the code that the run names, and says which.
    """
    # It replaces the last result unasked, so a slip must not be able to cost another kind of file.
    if junit and junit.suffix.lower() != ".xml" and junit.exists():
        raise InputError(f"{junit} exists, and is no .xml file. Give --junit another name.")

    from dxkit.api import gate, replaying

    with shared.quiet_stdout():
        result = replaying.replay(run, **shared.given(flags), either_form=expect == "fixed")
    if junit:
        gate.write_junit(junit, result, expect, str(run))
    if as_json:
        shared.print_json({key: getattr(result, key) for key in ("findings", "reproduced", "lost")})
    else:
        click.echo(gate.gate_text(result, expect))
    if result.reproduced != (result.findings if expect == "same" else 0):
        raise click.exceptions.Exit(ExitStatus.EXPECTATION_FAILED)
