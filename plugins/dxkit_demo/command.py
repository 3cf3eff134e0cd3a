import itertools
import json
from pathlib import Path

import click


@click.command()
@click.argument("name", type=click.Choice(["mnist"]), default="mnist", required=False)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to store the run in.  [default: dxkit-demo, numbered if that is taken]",
)
@click.option("--overwrite", is_flag=True, help="Replace the run in --out.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def demo(name: str, out: Path | None, overwrite: bool, as_json: bool) -> None:
    """Find digits on which three LeNets disagree, and draw them. Nothing is downloaded."""
    click.echo(
        "Searching around 2,000 MNIST digits for inputs that split LeNet-1, -4 and -5, by "
        "changing\nthe light, covering one patch, and blacking out specks.\n",
        err=True,
    )
    from dxkit_demo.mnist import PICTURE, run_demo

    run = run_demo(out or _free_folder(overwrite), overwrite=overwrite, progress=True)
    if as_json:
        click.echo(json.dumps(run.summary() | {"picture": str(run.path / PICTURE)}, indent=2))
    else:
        click.echo(f"{run}\n\nSee the digits: {run.path / PICTURE}")


def _free_folder(overwrite: bool) -> Path:
    names = itertools.chain(["dxkit-demo"], (f"dxkit-demo-{n}" for n in itertools.count(2)))
    return next(Path(name) for name in names if overwrite or not Path(name).exists())
