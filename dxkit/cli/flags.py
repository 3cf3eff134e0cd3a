"""The flags that commands share, so that each has one name and one meaning in all of them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_PATH = {"type": click.Path(path_type=Path)}
_COUNT = {"type": int, "metavar": "N"}
_SPEC = {"metavar": "SPEC"}
_SPECS = _SPEC | {"multiple": True}
_SWITCH = {"is_flag": True}

# The argument's name in Python → its flags, its form and its help.
_FLAGS: dict[str, tuple[str, Any, str]] = {
    "models": (
        "-m --model",
        {"metavar": "MODEL", "multiple": True},
        "file.py:name, package.module:name, a model file, or a name that a loader knows; then any "
        "options: net.py:Net,weights=best.pt. Repeat for each model.",
    ),
    "seeds": ("--seeds", _PATH, "Real inputs to start from: a folder or a file."),
    "labels": ("--labels", _PATH, "The seeds' true classes."),
    "out": ("--out", _PATH | {"metavar": "DIR"}, "The folder to store the run in."),
    "limit": ("--limit", _COUNT, "Use only the first N inputs."),
    "every": ("--every", _COUNT, "Use only every Nth seed, of all or of those within --limit."),
    "domain": ("--domain", _SPEC, "The kind of input, where the files do not make it plain."),
    "constraints": ("--constraint", _SPECS, "How a seed may change. Each gets its own pass."),
    "mutators": ("--mutator", _SPECS, "A random change that keeps the meaning. Repeatable."),
    "oracle": ("--oracle", _SPEC, "What counts as a fault."),
    "referee": (
        "--referee",
        {"metavar": "MODEL"},
        "A model, kept out of the search, that must still give the seed's answer.",
    ),
    "objectives": (
        "--objective",
        _SPECS,
        "What to ascend. Several are summed; naming any replaces the default.",
    ),
    "criteria": ("--criterion", _SPECS, "Coverage to measure. Repeatable."),
    "train": ("--train", _PATH, "Training inputs, or a saved fit, for whatever needs them."),
    "train_limit": ("--train-limit", _COUNT, "Use only the first N training inputs."),
    "keep_coverage": (
        "--keep-coverage",
        _SWITCH | {"default": None},
        "Also store inputs that add coverage without being faults. Works with one model too.",
    ),
    "strategy": ("--strategy", _SPEC, "How to search."),
    "preset": ("--preset", _SPEC, "Ready-made settings, which flags override."),
    "steps": ("--steps", _COUNT, "The most steps to spend on one seed."),
    "time": ("--time", {"type": float, "metavar": "SECONDS"}, "Stop searching after this long."),
    "until_coverage": (
        "--until-coverage",
        {"type": float, "metavar": "P"},
        "Cycle through the seeds until every model's coverage reaches P (0 to 1), or a whole "
        "round adds none.",
    ),
    "seed": ("--seed", _COUNT, "The random seed."),
    "batch_size": ("--batch-size", _COUNT, "Inputs at once; by default, as memory allows."),
    "device": (
        "--device",
        {"metavar": "D"},
        "cpu, cuda, mps or auto; by default, where the models are.",
    ),
    "workers": ("--workers", _COUNT, "Share the seeds among so many processes."),
    "cluster": (
        "--cluster",
        {"metavar": "ADDRESS"},
        "Run the workers on the cluster at HOST:PORT.",
    ),
    "executor": ("--executor", _SPEC, "What runs the workers, and its options."),
    "resume": ("--resume", _SWITCH, "Carry on with the run in --out."),
    "overwrite": ("--overwrite", _SWITCH, "Replace the run in --out."),
    "config": ("--config", _PATH, "Settings, which flags override.  [default: ./dxkit.toml]"),
    "as_json": ("--json", _SWITCH, "Print one JSON object."),
}


def flags(*names: str, **reworded: str) -> Callable[[Command], Command]:
    """Give a click command some flags of `dxkit run`, by their names in `dxkit.run`.

    `as_json` is `--json`, and `run` the argument RUN. A keyword gives that flag other help.
    """

    def add(command: Command) -> Command:
        for name in reversed([*names, *reworded]):
            if name == "run":
                command = click.argument("run", type=_PATH["type"])(command)
            else:
                spellings, form, usual = _FLAGS[name]
                text = reworded.get(name, usual)
                command = click.option(*spellings.split(), name, help=text, **form)(command)
        return command

    return add
