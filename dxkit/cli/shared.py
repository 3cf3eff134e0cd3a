"""Options and output that several commands have in common."""

import json
import sys
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)

models_option = click.option(
    "-m",
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    help="file.py:name, package.module:name, zoo:name, hf:repo or a model file, then any options: "
    "net.py:Net,weights=best.pt. Repeat for each model.",
)
domain_option = click.option(
    "--domain", metavar="SPEC", help="The kind of input, where the files do not make it plain."
)
criteria_option = click.option(
    "--criterion",
    "criteria",
    multiple=True,
    metavar="SPEC",
    help="Coverage to measure. Repeatable.",
)
train_option = click.option(
    "--train", type=PATH, help="Training inputs, or a saved fit, for whatever needs them."
)
train_limit_option = click.option(
    "--train-limit", type=int, metavar="N", help="Use only the first N training inputs."
)
limit_option = click.option("--limit", type=int, metavar="N", help="Use only the first N inputs.")
batch_size_option = click.option(
    "--batch-size", type=int, metavar="N", help="Inputs at once; by default, as memory allows."
)
device_option = click.option(
    "--device", metavar="D", help="cpu, cuda, mps or auto; by default, where the models are."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the flags that were not used."""
    return {key: value for key, value in options.items() if value not in (None, ())}


def quiet_stdout() -> AbstractContextManager[Any]:
    """Standard output is for the result, whatever a model prints."""
    return redirect_stdout(sys.stderr)


def print_json(value: Any) -> None:
    # JSON has no NaN or infinity, which a third party's criterion may give.
    click.echo(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))
