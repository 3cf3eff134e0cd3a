"""Every setting of a run, once. `dxkit.run`, the flags and dxkit.toml follow from it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict, get_type_hints


class Bounds(NamedTuple):
    least: float
    most: float
    words: str


@dataclass(frozen=True)
class Setting:
    """`type` is that of a value as it is typed or written. From Python, it may also be an object.

    `kind` is the kind of component that it names, or `model`.
    """

    flag: str
    help: str
    type: type = str
    metavar: str | None = None
    kind: str | None = None
    repeatable: bool = False
    bounds: Bounds | None = None


def _component(kind: str, help: str, repeatable: bool = False) -> Setting:
    return Setting(f"--{kind}", help, metavar="SPEC", kind=kind, repeatable=repeatable)


def _count(flag: str, help: str, most: float = math.inf) -> Setting:
    words = (
        "a whole number, 1 or more" if most == math.inf else f"a whole number from 1 to {most:,}"
    )
    return Setting(flag, help, int, "N", bounds=Bounds(1, most, words))


class Keywords(TypedDict, total=False):
    """The keyword arguments of `dxkit.run`. `None` leaves one to the defaults."""

    labels: Annotated[Any, Setting("--labels", "The seeds' true classes.", Path)]
    limit: Annotated[int | None, _count("--limit", "Use only the first N inputs.")]
    every: Annotated[
        int | None,
        _count("--every", "Use only every Nth seed, of all or of those within --limit.", 10**9),
    ]
    domain: Annotated[
        Any, _component("domain", "The kind of input, where the files do not make it plain.")
    ]
    constraints: Annotated[
        Any, _component("constraint", "How a seed may change. Each gets its own pass.", True)
    ]
    mutators: Annotated[
        Any, _component("mutator", "A random change that keeps the meaning. Repeatable.", True)
    ]
    oracle: Annotated[Any, _component("oracle", "What counts as a fault.")]
    referee: Annotated[
        Any,
        Setting(
            "--referee",
            "A model, kept out of the search, that must still give the seed's answer.",
            metavar="MODEL",
            kind="model",
        ),
    ]
    objectives: Annotated[
        Any,
        _component(
            "objective",
            "What to ascend. Several are summed; naming any replaces the default.",
            True,
        ),
    ]
    criteria: Annotated[Any, _component("criterion", "Coverage to measure. Repeatable.", True)]
    train: Annotated[
        Any, Setting("--train", "Training inputs, or a saved fit, for whatever needs them.", Path)
    ]
    train_limit: Annotated[
        int | None, _count("--train-limit", "Use only the first N training inputs.")
    ]
    keep_coverage: Annotated[
        bool | None,
        Setting(
            "--keep-coverage",
            "Also store inputs that add coverage without being faults. Works with one model too.",
            bool,
        ),
    ]
    strategy: Annotated[Any, _component("strategy", "How to search.")]
    preset: Annotated[
        str | None, _component("preset", "Ready-made settings, which flags override.")
    ]
    steps: Annotated[int | None, _count("--steps", "The most steps to spend on one seed.", 10**9)]
    time: Annotated[
        float | None,
        Setting(
            "--time",
            "Stop searching after this long.",
            float,
            "SECONDS",
            bounds=Bounds(1e-9, 1e12, "a number of seconds above 0"),
        ),
    ]
    until_coverage: Annotated[
        float | None,
        Setting(
            "--until-coverage",
            "Cycle through the seeds until every model's coverage reaches P (0 to 1), or a whole "
            "round adds none.",
            float,
            "P",
            bounds=Bounds(1e-9, 1, "a share above 0 and up to 1, such as 0.9 for 90%"),
        ),
    ]
    seed: Annotated[
        int | None,
        Setting(
            "--seed",
            "The random seed.",
            int,
            "N",
            bounds=Bounds(0, 2**63 - 1, "a whole number, 0 or more"),
        ),
    ]
    batch_size: Annotated[
        int | None, _count("--batch-size", "Inputs at once; by default, as memory allows.", 10**9)
    ]
    device: Annotated[
        str | None,
        Setting("--device", "cpu, cuda, mps or auto; by default, where the models are.", str, "D"),
    ]
    workers: Annotated[
        int | None, _count("--workers", "Share the seeds among so many processes.", 10**4)
    ]
    cluster: Annotated[
        str | None,
        Setting("--cluster", "Run the workers on the cluster at HOST:PORT.", str, "ADDRESS"),
    ]
    executor: Annotated[Any, _component("executor", "What runs the workers, and its options.")]


SETTINGS: dict[str, Setting] = {
    "models": Setting(
        "-m --model",
        "file.py:name, package.module:name, a model file, or a name that a loader knows; then any "
        "options: net.py:Net,weights=best.pt. Repeat for each model.",
        metavar="MODEL",
        kind="model",
        repeatable=True,
    ),
    "seeds": Setting("--seeds", "Real inputs to start from: a folder or a file.", Path),
    **{
        name: hint.__metadata__[0]
        for name, hint in get_type_hints(Keywords, include_extras=True).items()
    },
}

SOURCES = [name for name, one in SETTINGS.items() if one.type is Path]
MODELS = [name for name, one in SETTINGS.items() if one.kind == "model"]
COMPONENTS = [name for name, one in SETTINGS.items() if one.kind not in (None, "model")]
# Where the work is done, which changes no result.
WORKERS = ["workers", "cluster", "executor"]
