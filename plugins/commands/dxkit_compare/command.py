from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from dxkit import tools

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("old")
@click.argument("new")
@tools.flags("seeds", labels="The seeds' true classes, to compare accuracy.")
@click.option(
    "--max-flips",
    type=float,
    metavar="SHARE",
    help="The share of real inputs whose answer may change.  [default: 0.05]",
)
@click.option(
    "--max-accuracy-drop",
    type=float,
    metavar="SHARE",
    help="How far accuracy may fall.  [default: 0.01, if the fall is beyond doubt]",
)
@click.option(
    "--tolerance",
    type=float,
    help="The widest gap that passes, also in the search.  [default: by precision]",
)
@click.option("--html", type=_FILE, help="Write a report, with the inputs that changed.")
@click.option("--markdown", type=_FILE, help="Write a summary to put in a pull request.")
@click.option(
    "--junit",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write JUnit XML, with a test for each check.",
)
@tools.flags(
    out="Keep the findings, in runs such as DIR/gaps and DIR/flips, and write DIR/report.html.",
    overwrite="Replace the runs in --out.",
    limit="Use only the first N seeds.  [default: up to 100,000, spread over all]",
    time="Stop after this long. Checks that are left undone make the verdict inconclusive.",
)
@tools.flags("domain", "constraints", "steps", "seed", "batch_size", "device", "as_json")
def compare(old: str, new: str, seeds: Path | None, as_json: bool, **flags: Any) -> None:
    """Tell whether NEW, a changed copy of OLD, behaves the same. Name both as for `dxkit run -m`.

    It compares every output on the seeds, then in other batches and sizes and with noise, and then
    searches for the worst case. It exits with 1 if the verdict is DIFFERENT or INCONCLUSIVE.

    For two different models, add --max-flips or --max-accuracy-drop, which at full precision take
    the place of the tolerance.

    \b
    dxkit compare net.py:Net,weights=best.pt net.onnx --seeds images/
    """
    from dxkit_compare import comparing, reports, text

    files = {name: flags.pop(name) for name in ("html", "markdown", "junit")}
    if flags.get("out") and not files["html"]:
        files["html"] = Path(flags["out"]) / "report.html"
    result = tools.quietly(comparing.compare, old, new, seeds, progress=True, **flags)
    tools.show(as_json, asdict(result), text.comparison_text(result))
    tools.quietly(reports.write_reports, result, **files)
    if written := [str(path) for path in files.values() if path]:
        click.echo(f"Wrote {', '.join(written)}.", err=True)
    if not result.passed:
        raise click.exceptions.Exit(1)
