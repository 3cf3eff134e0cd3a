import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import dxkit
from dxkit_doctor.template import settings_text

PATH = click.Path(path_type=Path)
models_option = click.option(
    "-m", "--model", "models", multiple=True, metavar="MODEL", help="As for `dxkit run`."
)
seeds_option = click.option("--seeds", type=PATH, help="Real inputs: a folder or a file.")


@click.command()
@models_option
@seeds_option
@click.option("--labels", type=PATH, help="The seeds' true classes, to measure accuracy.")
@click.option("--domain", metavar="SPEC", help="The kind of input, where that is not plain.")
@click.option("--limit", type=int, metavar="N", help="Use the first N seeds.  [default: 256]")
@click.option("--device", metavar="D", help="Where the models run.")
@click.option(
    "--config", type=PATH, help="Settings, which flags override.  [default: ./dxkit.toml]"
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def check(config: Path | None, as_json: bool, **flags: Any) -> None:
    """Show what dxkit sees in each model, before any search, and the cure for each problem.

    It exits with 1 if it finds a problem. Notes are no problems.
    """
    from dxkit_doctor import checking, text

    settings = {key: value for key, value in dxkit.read_config(config).items() if key in flags}
    settings |= {key: value for key, value in flags.items() if value not in (None, ())}
    with redirect_stdout(sys.stderr):
        result = checking.check(settings.pop("models", []), settings.pop("seeds", None), **settings)
    click.echo(json.dumps(asdict(result), indent=2) if as_json else text.checkup_text(result))
    if any(model.problems for model in result.models):
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("file", type=PATH, default="dxkit.toml", required=False)
@models_option
@seeds_option
@click.option("--overwrite", is_flag=True, help="Replace FILE.")
def init(file: Path, models: tuple[str, ...], seeds: Path | None, overwrite: bool) -> None:
    """Write a commented dxkit.toml, which `dxkit run` and `dxkit check` read. Flags override it."""
    try:
        with file.open("w" if overwrite else "x", encoding="utf-8") as written:
            written.write(settings_text(models, seeds))
    except FileExistsError as error:
        raise dxkit.InputError(f"{file} exists. Add --overwrite, or name another file.") from error
    except OSError as error:
        raise dxkit.InputError(
            f"{file} cannot be written: {error.strerror}. Name another."
        ) from error
    config = "" if file == Path("dxkit.toml") else f" --config {file}"
    first = "Look through it" if models and seeds else "Name your models and seeds in it"
    click.echo(f"Wrote {file}. {first}, then:\n  dxkit check{config}\n  dxkit run{config}")
