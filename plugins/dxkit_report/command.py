from pathlib import Path
from typing import Any

import click

import dxkit
from dxkit_triage import options


@click.command()
@options.run_argument
@options.train_option
@options.domain_option
def report(run: Path, domain: str | None, **flags: Any) -> None:
    """Write RUN/report.html: the verdict, the worst faults, every finding, and the coverage.

    It works offline, and making it loads no model. It includes what `dxkit judge` has noted.
    """
    from dxkit_report import page

    path = options.quietly(page.report, dxkit.Run(run, domain=domain), progress=True, **flags)
    click.echo(f"Wrote {path}. Open it in a browser.")
