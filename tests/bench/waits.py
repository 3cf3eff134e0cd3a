"""Whole commands, as a user waits for them: `python -m tests.bench.waits [JOB]...`.

Each stands beside the same call from Python, a peer and the floor. It exits with 1 if a target is
missed. `docs/reference/benchmarks.md` has the method and figures.
"""

import compileall
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from dxkit_zoo import DIGITS
from tests import cifar, twins
from tests.examples import ROOT

PLAIN = str(Path(__file__).with_name("plain.py"))
RESNET, VIT = "microsoft/resnet-50", "google/vit-base-patch16-224"
WITHOUT_BFLOAT16 = "import torch; torch.cpu._is_avx512_bf16_supported = lambda: False; "


@dataclass(frozen=True)
class Job:
    """The command may take `target` times as long as the peer, or else as the floor."""

    command: str
    python: str | None = None
    floor: str | None = None
    peer: str | None = None
    target: float | None = None
    steers_in_bfloat16: bool = False


def call(function, *arguments, **options):
    """That call, as a program."""
    words = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in options.items())]
    return f"import {function.partition('.')[0]}; {function}({', '.join(words)})"


def comparing(old, new, target):
    return Job(
        f"compare {old} {new} --seeds cifar.npy",
        call("dxkit_compare.compare", old, new, "cifar.npy"),
        f"compare_floor {old} {new} cifar.npy",
        f"polygraphy {old} {new} cifar.npy",
        target,
    )


def searching(repository, out):
    settings = {"oracle": "changed", "constraints": "linf:eps=1", "out": out, "overwrite": True}
    return Job(
        f"run -m hf:{repository} --seeds photos --oracle changed --constraint linf:eps=1 "
        f"--out {out} --overwrite --json",
        call("dxkit.run", f"hf:{repository}", "photos", **settings),
        f"photos_floor {repository} photos",
        f"foolbox_pgd {repository} photos",
        0.6,
        steers_in_bfloat16=True,
    )


def on_one_model(size, model, inputs, floor, target=None):
    """The floor takes the number of passes over the inputs."""
    blur, few = "blur:amounts=1/2", {"built_ins": False, "skip": ["mutants", "guide"]}
    many = inputs if size == "small" else "all-photos"  # Grading takes 60 inputs.
    return {
        f"rank-{size}": Job(
            f"rank -m {model} --inputs {inputs} --out ranked.csv --overwrite",
            call("dxkit_rank.rank", model, inputs),
            floor,
            target=target,
        ),
        f"coverage-{size}": Job(
            f"coverage -m {model} --inputs {inputs} --no-noise",
            call("dxkit.coverage", model, inputs, noise=False),
            floor,
            target=target,
        ),
        f"check-{size}": Job(
            f"check -m {model} --seeds {inputs}", call("dxkit_doctor.check", model, inputs), floor
        ),
        f"scan-{size}": Job(
            f"scan -m {model} --seeds {inputs} --condition {blur}",
            call("dxkit_scan.scan", model, inputs, conditions=blur),
            f"{floor} 3",
        ),
        f"grade-{size}": Job(
            f"grade -m {model} --inputs {many} --criterion znc --no-built-ins --skip mutants "
            "--skip guide",
            call("dxkit_grade.grade", model, many, ["znc"], **few),
            floor.replace(" photos", " all-photos") + " 2",  # The inputs, and noise.
        ),
    }


def on_a_run(size, floor):
    """These read what `run-SIZE` stored. Each side gets its own copy."""
    run = f"copy-of-{size}"
    return {
        f"replay-{size}": Job(f"replay {run}", call("dxkit.replay", run), f"{floor} 2"),
        f"export-{size}": Job(
            f"export {run} {run}/files", call("dxkit.export", run, f"{run}/files"), "reading_floor"
        ),
        **{
            f"{name}-{size}": Job(f"{name} {run}", call(f"{package}.{name}", run), "reading_floor")
            for name, package in (
                ("report", "dxkit_report"),
                ("faults", "dxkit_triage"),
                ("judge", "dxkit_triage"),
            )
        },
        f"shrink-{size}": Job(
            f"shrink {run} --steps 2", call("dxkit_triage.shrink", run, steps=2), f"{floor} 2"
        ),
    }


LENETS, BOTH = ["zoo:lenet1", "zoo:lenet5"], "digits_floor lenet1+lenet5"
TRAINING = {"train": "digits.npz", "train_labels": "digits.npz"}
TRAINING_FLAGS = "--train digits.npz --train-labels digits.npz"
JOBS = {
    "help": Job("--help"),
    "list": Job("list"),
    "compare-float32": comparing("float.onnx", "dynamo.onnx", 5),
    "compare-int8": comparing("float.onnx", "int8.onnx", 2.5),
    "compare-large": Job(
        f"compare hf:{RESNET} hf:{RESNET},convert=bfloat16 --seeds photos --max-flips 0.2",
        call(
            "dxkit_compare.compare",
            *(f"hf:{RESNET}", f"hf:{RESNET},convert=bfloat16", "photos"),
            max_flips=0.2,
        ),
        f"photos_floor {RESNET} photos 2",
    ),
    "blame": Job(
        "blame float.onnx int8.onnx --seeds cifar.npy",
        call("dxkit_onnx.blame", "float.onnx", "int8.onnx", "cifar.npy"),
        "compare_floor float.onnx int8.onnx cifar.npy",
    ),
    "run-small": Job(
        "run -m zoo:lenet1 -m zoo:lenet5 --seeds digits.npz --out small --overwrite --json",
        call("dxkit.run", LENETS, "digits.npz", out="small", overwrite=True),
        BOTH,
    ),
    **on_a_run("small", BOTH),
    "trace": Job(
        f"trace copy-of-small {TRAINING_FLAGS}",
        call("dxkit_repair.trace", "copy-of-small", **TRAINING),
        BOTH,
    ),
    "retrain": Job(
        f"retrain copy-of-small {TRAINING_FLAGS} --test test.npz --test-labels test.npz",
        call(
            "dxkit_repair.retrain",
            "copy-of-small",
            **TRAINING | {"test": "test.npz", "test_labels": "test.npz"},
        ),
        f"{BOTH} 12",  # Four epochs, each forward and back.
    ),
    **on_one_model("small", "zoo:lenet5", "digits.npz", "digits_floor lenet5"),
    "run-large": searching(RESNET, "large"),
    **on_a_run("large", f"photos_floor {RESNET} photos"),
    **on_one_model("large", f"hf:{RESNET}", "photos", f"photos_floor {RESNET} photos", 1.25),
    "run-vit": searching(VIT, "vit"),
}


def write_inputs(data):
    images = cifar.images(data)[0]
    np.save("cifar.npy", (images[:500] * 255).round().byte().permute(0, 2, 3, 1).numpy())
    with twins.quietly():
        cifar.export(cifar.trained(data), "dynamo.onnx", dynamo=True)
        source = cifar.export(cifar.trained(data), "float.onnx")
        cifar.sound_twin(source, "int8.onnx", images[cifar.CALIBRATION])
    digits = np.load(DIGITS)
    for name, rows in (("digits", slice(1000)), ("test", slice(1000, 1200))):
        np.savez(name, **{key: values[rows] for key, values in digits.items()})
    shutil.copytree(data / "imagenet/photos", "all-photos")
    Path("photos").mkdir()
    for photo in sorted((data / "imagenet/photos").iterdir())[:32]:
        shutil.copy(photo, "photos")


def timed(*arguments):
    """Seconds of CPU, which other work on the machine hardly changes; and any count of findings."""
    for run in filter(Path.exists, map(Path, ("small", "large"))):
        shutil.rmtree(f"copy-of-{run}", ignore_errors=True)
        shutil.copytree(run, f"copy-of-{run}")
    before = os.times()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode > 1 or "Traceback" in done.stderr:
        sys.exit(f"{arguments} failed: {done.stdout}{done.stderr}")
    after = os.times()
    found = re.match("{", done.stdout) and json.loads(done.stdout)["findings"]
    seconds = after.children_user + after.children_system
    return seconds - before.children_user - before.children_system, found


def measured(name, job):
    sides = {"command": timed("-m", "dxkit", *job.command.split())}
    sides |= {"Python": timed("-c", job.python)} if job.python else {}
    if job.steers_in_bfloat16:
        program = WITHOUT_BFLOAT16 + "from dxkit.cli import main; main()"
        sides["without bfloat16"] = timed("-c", program, *job.command.split())
    for side, words in (("floor", job.floor), ("peer", job.peer)):
        sides |= {side: timed(PLAIN, *words.split())} if words else {}
    (ours, found), (theirs, wanted) = sides["command"], [*sides.values()][-1]
    hit = not job.target or (ours <= job.target * theirs and (found or 0) >= (wanted or 0))
    each = (f"{k} {s:.1f} s" + f" ({n} found)" * bool(n) for k, (s, n) in sides.items())
    said = f"; {ours / theirs:.2f} times" * bool(job.floor) + f", MISSED {job.target}" * (not hit)
    print(f"{name}: {', '.join(each)}{said}", flush=True)
    return hit


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(JOBS)))
@click.option("--data", envvar="DXKIT_DATA", required=True, type=click.Path(path_type=Path))
def main(names, data):
    data, met = data.resolve(), True
    for folder in ("dxkit", "plugins"):  # As pip does, and has done for the peers.
        compileall.compile_dir(ROOT / folder, quiet=2)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_inputs(data)
        for name in names or JOBS:
            met &= measured(name, JOBS[name])
    sys.exit(not met)


if __name__ == "__main__":
    main()
