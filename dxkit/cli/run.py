import shlex
from pathlib import Path
from typing import Any

import click

from dxkit.cli import shared


@click.command()
@shared.models_option
@click.option("--seeds", type=shared.PATH, help="Real inputs to start from: a folder or a file.")
@click.option("--labels", type=shared.PATH, help="The seeds' true classes, for --oracle truth.")
@click.option("--out", type=shared.PATH, metavar="DIR", help="The folder to store the run in.")
@shared.limit_option
@shared.domain_option
@click.option(
    "--constraint",
    "constraints",
    multiple=True,
    metavar="SPEC",
    help="How a seed may change. Each one named gets its own pass.",
)
@click.option(
    "--mutator",
    "mutators",
    multiple=True,
    metavar="SPEC",
    help="A random change that keeps the meaning, to make chains of. Repeatable.",
)
@click.option("--oracle", metavar="SPEC", help="What counts as a fault.")
@click.option(
    "--referee",
    metavar="MODEL",
    help="A model, kept out of the search, that must still give the seed's answer.",
)
@click.option(
    "--objective",
    "objectives",
    multiple=True,
    metavar="SPEC",
    help="What to ascend. Several are summed; naming any replaces the default.",
)
@shared.criteria_option
@shared.train_option
@shared.train_limit_option
@click.option(
    "--keep-coverage",
    is_flag=True,
    default=None,
    help="Also store inputs that add coverage without being faults. Works with one model too.",
)
@click.option("--strategy", metavar="SPEC", help="How to search.")
@click.option("--preset", metavar="SPEC", help="Ready-made settings, which flags override.")
@click.option("--steps", type=int, metavar="N", help="The most steps to spend on one seed.")
@click.option("--time", type=float, metavar="SECONDS", help="Stop searching after this long.")
@click.option(
    "--until-coverage",
    type=float,
    metavar="P",
    help="Cycle through the seeds until every model's coverage reaches P (0 to 1), or a whole "
    "round adds none.",
)
@click.option("--seed", type=int, metavar="N", help="The random seed.")
@shared.batch_size_option
@shared.device_option
@click.option("--workers", type=int, metavar="N", help="Share the seeds among so many processes.")
@click.option("--cluster", metavar="ADDRESS", help="Run the workers on the cluster at HOST:PORT.")
@click.option("--executor", metavar="SPEC", help="What runs the workers, and its options.")
@click.option("--resume", is_flag=True, help="Carry on with the run in --out.")
@click.option("--overwrite", is_flag=True, help="Replace the run in --out.")
@click.option(
    "--config", type=shared.PATH, help="Settings, which flags override.  [default: ./dxkit.toml]"
)
@shared.json_option
def run(config: Path | None, resume: bool, overwrite: bool, as_json: bool, **flags: Any) -> None:
    """Search for inputs on which models disagree.

    A SPEC is `name` or `name:key=value,key=value`; `dxkit list` shows the names, and
    `dxkit list default` the defaults.

    \b
    dxkit run -m old.py:Net,weights=old.pt -m new.py:Net,weights=new.pt \\
        --seeds photos/ --constraint light:max=51 --out runs/first
    """
    from dxkit.api import running
    from dxkit.api.config import read_config
    from dxkit.store.folder import holds_run

    settings = read_config(config) | shared.given(flags)
    if "out" not in settings:
        raise click.UsageError("Missing option '--out': the folder to store the run in.")
    if resume and config is None and holds_run(Path(settings["out"]).expanduser()):
        # The run knows its settings, and flags may have overridden the file's.
        settings = {"out": settings["out"]} | shared.given(flags)
    try:
        with shared.quiet_stdout():
            result = running.run(**settings, resume=resume, overwrite=overwrite, progress=True)
    except KeyboardInterrupt as interrupt:
        if holds_run(out := Path(settings["out"])):
            command = f"dxkit run --out {shlex.quote(str(out))} --resume"
            interrupt.add_note(f"The run is kept; carry on with: {command}")
        raise
    if as_json:
        shared.print_json(result.summary())
    else:
        click.echo(result)
