from pathlib import Path

import click

from dxkit.cli import shared


@click.command()
@click.argument("run", type=shared.PATH)
@click.argument("dest", type=shared.PATH)
@click.option("--kept", is_flag=True, help="Write the inputs kept for coverage instead.")
@click.option("--originals", is_flag=True, help="Write findings as they were before shrinking.")
@click.option("--with-seeds", is_flag=True, help="Also write each finding's seed (not in .csv).")
@click.option("--pictures", is_flag=True, help="Draw each beside its seed, with the answers.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export.")
@click.option("--domain", metavar="SPEC", help="The run's domain, if that is not a plugin.")
def export(run: Path, dest: Path, kept: bool, domain: str | None, **flags: bool) -> None:
    """Write a run's findings to DEST.npz, DEST.csv, or a folder of files."""
    from dxkit.api import exporting, results, summary_text

    opened = results.Run(run, domain=domain)
    exporting.export(opened, dest, kept=kept, **flags)
    count, noun = (len(opened.kept), "kept input") if kept else (len(opened), "finding")
    click.echo(f"Wrote {summary_text.counted(count, noun)} to {dest}")
