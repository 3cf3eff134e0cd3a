from pathlib import Path

import click

from dxkit.cli import shared


@click.command()
@click.argument("run", type=shared.PATH)
@click.argument("dest", type=shared.PATH)
@click.option("--with-seeds", is_flag=True, help="Also write each finding's seed (not in .csv).")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export.")
@click.option("--domain", metavar="SPEC", help="The run's domain, if that is not a plugin.")
def export(run: Path, dest: Path, with_seeds: bool, overwrite: bool, domain: str | None) -> None:
    """Write a run's findings to DEST.npz, DEST.csv, or a folder of files."""
    from dxkit.api import exporting, results, summary_text

    opened = results.Run(run, domain=domain)
    exporting.export(opened, dest, with_seeds=with_seeds, overwrite=overwrite)
    click.echo(f"Wrote {summary_text.counted(len(opened), 'finding')} to {dest}")
