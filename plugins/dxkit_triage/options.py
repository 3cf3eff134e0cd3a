"""What the commands that work on a stored run share."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, TypeVar

import click

Result = TypeVar("Result")
PATH = click.Path(path_type=Path)
GUESS = "Which model is wrong is a guess: a majority vote is not a label."

run_argument = click.argument("run", type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
device_option = click.option("--device", metavar="D", help="Where the models run.")
domain_option = click.option(
    "--domain", metavar="SPEC", help="The run's domain, if that is not a plugin."
)
train_option = click.option("--train", type=PATH, help="Training inputs; by default, the run's.")
referee_option = click.option(
    "--referee", metavar="MODEL", help="A model that should still give the seed's answer."
)


def quietly(function: Callable[..., Result], *arguments: Any, **flags: Any) -> Result:
    """Standard output is for the result, whatever a model prints. Unused flags are left out."""
    with redirect_stdout(sys.stderr):
        return function(*arguments, **{k: v for k, v in flags.items() if v not in (None, ())})


def show(as_json: bool, values: Mapping[str, Any], text: str) -> None:
    click.echo(json.dumps(values, indent=2, default=str) if as_json else text)


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in rows)
    return "\n".join("  " + "   ".join(line) for line in lines)
