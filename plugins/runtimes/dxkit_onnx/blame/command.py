from dataclasses import asdict
from typing import Any

import click

from dxkit import tools
from dxkit_onnx.blame import blame as blamed
from dxkit_onnx.blame.text import blame_text


@click.command()
@click.argument("old")
@click.argument("new")
@tools.flags("seeds", "domain", "as_json")
@tools.flags(limit="Use only the first N seeds.  [default: up to 512, spread over all]")
@click.option(
    "--max-error",
    type=float,
    metavar="SHARE",
    help="The error to get within. A lower one keeps more nodes.  "
    "[default: 0.15 for classes, otherwise 0.1]",
)
def blame(old: str, new: str, seeds: Any, as_json: bool, **flags: Any) -> None:
    """Find the nodes to keep in float, so that NEW, a quantised ONNX file, agrees with OLD.

    Half of the seeds make the choice, and the others check it. No labels are needed. It exits with
    1 if that check fails.
    """
    result = tools.quietly(blamed, old, new, seeds, **flags)
    tools.show(as_json, asdict(result), blame_text(result))
    if not result.holds:
        raise click.exceptions.Exit(1)
