from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from dxkit import tools


def _several(flag: str, name: str, text: str) -> Callable[[Callable[..., Any]], Any]:
    return click.option(flag, name, multiple=True, metavar="SPEC", help=f"{text} Repeatable.")


@click.command()
@tools.flags("models", "seeds")
@_several("--strategy", "strategies", "A search to compare.")
@_several("--preset", "presets", "A preset to compare.")
@tools.flags(criteria="Each search is run under each, in turn. Repeatable.")
@click.option("--time", default=10.0, show_default=True, metavar="SECONDS", help="For each run.")
@click.option("--repeats", default=3, show_default=True, metavar="N", help="Random seeds to try.")
@tools.flags("constraints", "mutators", "objectives", "oracle", "domain", "labels", "train")
@tools.flags("train_limit", "keep_coverage", "limit", "steps", "batch_size", "device", "as_json")
def bench(models: tuple[str, ...], seeds: Path | None, as_json: bool, **flags: Any) -> None:
    """Compare strategies, presets and criteria on your models, at equal time.

    Any may be a third party's, or file.py:Class. Every other flag holds for all of them. A
    criterion steers gradient ascent only with --objective coverage.

    \b
    dxkit bench -m old.onnx -m new.onnx --seeds images/ --strategy fuzz --strategy random
    """
    from dxkit_bench import racing, text

    standings = tools.quietly(racing.bench, models, seeds, progress=True, **flags)
    values = {"standings": list(map(asdict, standings))}
    tools.show(as_json, values, text.standings_text(standings, flags["time"]))
