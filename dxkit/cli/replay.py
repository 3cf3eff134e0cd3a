from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from dxkit.cli import shared
from dxkit.cli.group import ExitStatus

IDS_SHOWN = 10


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
@shared.device_option
@shared.json_option
def replay(run: Path, expect: str, as_json: bool, **flags: Any) -> None:
    """Check a run's findings again, on its own models or on others.

    This imports the code that the run names, and says which.
    """
    from dxkit.api import replaying

    with shared.quiet_stdout():
        result = replaying.replay(run, **shared.given(flags))
    if as_json:
        shared.print_json(asdict(result))
    else:
        click.echo(f"{result.reproduced:,} of {result.findings:,} findings reproduced.")
        if expect == "same" and result.lost:
            more = ", ..." * (len(result.lost) > IDS_SHOWN)
            click.echo(f"Not reproduced: {', '.join(map(str, result.lost[:IDS_SHOWN]))}{more}")
    if result.reproduced != (result.findings if expect == "same" else 0):
        raise click.exceptions.Exit(ExitStatus.EXPECTATION_FAILED)
