import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)


def _several(flag: str, name: str, text: str) -> Callable[[Callable[..., Any]], Any]:
    return click.option(flag, name, multiple=True, metavar="SPEC", help=f"{text} Repeatable.")


@click.command()
@click.option("-m", "--model", "models", multiple=True, metavar="MODEL", help="As for `dxkit run`.")
@click.option("--seeds", type=PATH, required=True, help="Real inputs: a folder or a file.")
@_several("--strategy", "strategies", "A search to compare.")
@_several("--preset", "presets", "A preset to compare.")
@_several("--criterion", "criteria", "Each search is run under each, in turn.")
@click.option("--time", default=10.0, show_default=True, metavar="SECONDS", help="For each run.")
@click.option("--repeats", default=3, show_default=True, metavar="N", help="Random seeds to try.")
@_several("--constraint", "constraints", "How a seed may change.")
@_several("--mutator", "mutators", "A random change that keeps the meaning.")
@_several("--objective", "objectives", "What to ascend.")
@click.option("--oracle", metavar="SPEC", help="What counts as a fault.")
@click.option("--domain", metavar="SPEC", help="The kind of input, where that is not plain.")
@click.option("--labels", type=PATH, help="The seeds' true classes.")
@click.option("--train", type=PATH, help="Training inputs, or a saved fit.")
@click.option("--train-limit", type=int, metavar="N", help="Use the first N training inputs.")
@click.option(
    "--keep-coverage", is_flag=True, default=None, help="Count inputs that are no faults."
)
@click.option("--limit", type=int, metavar="N", help="Use the first N seeds.")
@click.option("--steps", type=int, metavar="N", help="The most steps to spend on one seed.")
@click.option("--batch-size", type=int, metavar="N", help="Inputs at once.")
@click.option("--device", metavar="D", help="Where the models run.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def bench(models: tuple[str, ...], seeds: Path, as_json: bool, **flags: Any) -> None:
    """Compare strategies, presets and criteria on your models, at equal time.

    Any may be a third party's, or file.py:Class. Every other flag holds for all of them.

    \b
    dxkit bench -m old.onnx -m new.onnx --seeds images/ --strategy fuzz --strategy random
    """
    from dxkit_bench import racing, text

    given = {key: value for key, value in flags.items() if value not in (None, ())}
    with redirect_stdout(sys.stderr):
        standings = racing.bench(models, seeds, progress=True, **given)
    if as_json:
        click.echo(json.dumps({"standings": list(map(asdict, standings))}, indent=2))
    else:
        click.echo(text.standings_text(standings, flags["time"]))
