import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)


@click.command()
@click.argument("old")
@click.argument("new")
@click.option("--seeds", type=PATH, required=True, help="Real inputs: a folder or a file.")
@click.option(
    "--tolerance", type=float, help="The widest gap that passes.  [default: by precision]"
)
@click.option(
    "--out", type=PATH, metavar="DIR", help="Keep the findings, in DIR/gaps and DIR/flips."
)
@click.option("--limit", type=int, metavar="N", help="Use the first N seeds.  [default: 500]")
@click.option("--domain", metavar="SPEC", help="The kind of input, where that is not plain.")
@click.option(
    "--constraint", "constraints", multiple=True, metavar="SPEC", help="How a seed may change."
)
@click.option("--steps", type=int, metavar="N", help="The most steps to spend on one seed.")
@click.option(
    "--time", type=float, metavar="SECONDS", help="Stop each of the two searches after this."
)
@click.option("--seed", type=int, metavar="N", help="The random seed.")
@click.option("--batch-size", type=int, metavar="N", help="Inputs at once.")
@click.option("--device", metavar="D", help="Where the models run.")
@click.option("--overwrite", is_flag=True, help="Replace the runs in --out.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def compare(old: str, new: str, as_json: bool, **flags: Any) -> None:
    """Tell whether NEW, a changed copy of OLD, behaves the same. Name both as for `dxkit run -m`.

    It exits with 1 if their outputs can be driven further apart than the tolerance. Different
    answers within the tolerance are ties, which even a faithful copy breaks its own way.

    \b
    dxkit compare net.py:Net,weights=best.pt net.onnx --seeds images/
    """
    from dxkit_compare import comparing, text

    given = {key: value for key, value in flags.items() if value not in (None, ())}
    with redirect_stdout(sys.stderr):
        result = comparing.compare(old, new, progress=True, **given)
    click.echo(json.dumps(asdict(result), indent=2) if as_json else text.comparison_text(result))
    if result.verdict == "different":
        raise click.exceptions.Exit(1)
