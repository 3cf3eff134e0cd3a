from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from dxkit import tools


@click.command()
@click.argument("old")
@click.argument("new")
@tools.flags("seeds")
@click.option(
    "--tolerance", type=float, help="The widest gap that passes.  [default: by precision]"
)
@tools.flags(
    out="Keep the findings, in DIR/gaps and DIR/flips.",
    overwrite="Replace the runs in --out.",
    limit="Use only the first N seeds.  [default: up to 500, spread over all]",
    time="Stop each of the two searches after this long.",
)
@tools.flags("domain", "constraints", "steps", "seed", "batch_size", "device", "as_json")
def compare(old: str, new: str, seeds: Path | None, as_json: bool, **flags: Any) -> None:
    """Tell whether NEW, a changed copy of OLD, behaves the same. Name both as for `dxkit run -m`.

    It exits with 1 if their outputs can be driven further apart than the tolerance. Different
    answers within the tolerance are ties, which even a faithful copy breaks its own way.

    \b
    dxkit compare net.py:Net,weights=best.pt net.onnx --seeds images/
    """
    from dxkit_compare import comparing, text

    result = tools.quietly(comparing.compare, old, new, seeds, progress=True, **flags)
    tools.show(as_json, asdict(result), text.comparison_text(result))
    if result.verdict == "different":
        raise click.exceptions.Exit(1)
