from pathlib import Path
from typing import Any

import click

import dxkit
from dxkit import tools


@click.command()
@tools.flags("run", train="Training inputs; by default, the run's.")
@tools.flags(domain="The run's domain, if that is not a plugin.")
def report(run: Path, domain: str | None, **flags: Any) -> None:
    """Write RUN/report.html: the verdict, the worst faults, every finding, and the coverage.

    It works offline, and making it loads no model. It includes what `dxkit judge` has noted.
    """
    from dxkit_report import page

    path = tools.quietly(page.report, dxkit.Run(run, domain=domain), progress=True, **flags)
    click.echo(f"Wrote {path}. Open it in a browser.")
