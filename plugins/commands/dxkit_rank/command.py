from pathlib import Path
from typing import Any

import click

from dxkit import tools


@click.command()
@tools.flags(models="The model whose mistakes to look for; then, with -m again, any rivals.")
@click.option(
    "--inputs", type=click.Path(path_type=Path), required=True, help="A folder or a file."
)
@click.option(
    "--by",
    metavar="SPEC",
    help="uncertainty, disagreement, or a criterion.  [default: disagreement, given rivals]",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    metavar="FILE.csv",
    help="The table to write.",
)
@click.option("--top", type=int, metavar="N", help="Write only the N inputs that rank highest.")
@tools.flags("train", "train_limit", "limit", "domain", "batch_size", "device", "as_json")
@tools.flags(overwrite="Replace the file of --out.")
def rank(models: tuple[str, ...], inputs: Path, as_json: bool, **flags: Any) -> None:
    """Say which unlabelled inputs to check first: those that a model is likeliest to get wrong.

    One model's inputs are ranked by its uncertainty. With rivals, they are ranked by how far all
    the models doubt the first one's answer. A criterion puts first what adds the most coverage.

    \b
    dxkit rank -m zoo:lenet1 -m zoo:lenet5 --inputs zoo:digits --out ranked.csv
    """
    from dxkit_rank import ranking, text

    ranked = tools.quietly(ranking.rank, list(models), inputs, progress=True, **flags)
    # The file holds those, and they grow with the inputs.
    values = {key: one for key, one in vars(ranked).items() if key not in ("order", "scores")}
    values["skipped"] = [{"index": at, "why": why} for at, why in ranked.skipped.items()]
    tools.show(as_json, values, text.ranking_text(ranked))
