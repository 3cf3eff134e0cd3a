"""The authors' LeNets as ONNX files and as modules: `python -m tests.bench.onnx_files`.

It exits with 1 if the target is missed.
"""

import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import onnxruntime
import torch

import dxkit
from dxkit_zoo.loader import load
from tests import independent, twins
from tests.bench.lenets import NAMES, SEEDS, verdict

CONSTRAINT, TARGET = "linf:eps=32", 0.98


def count_real(run, files):
    """The findings that are within their budget, and that plain onnxruntime splits on."""
    images = np.stack([one.input.pixels for one in run]).astype(np.float32) / 255
    sessions = map(onnxruntime.InferenceSession, files)
    answers = np.stack([one.run(None, {"image": images})[0].argmax(1) for one in sessions])
    within = [independent.within(CONSTRAINT, one.seed, one.input) for one in run]
    return int(((answers != answers[0]).any(0) & within).sum())


def measure(mnist, scratch):
    weights = {name: mnist / f"{name}.h5" for name in NAMES}
    example = torch.zeros(2, 1, 28, 28)
    files = [
        twins.to_onnx(load(name, path).function, example, scratch / f"{name}.onnx")
        for name, path in weights.items()
    ]
    modules = [f"zoo:{name},weights={path}" for name, path in weights.items()]
    print(f"{'as':<10}{'findings':>9}{'real':>7}{'CPU seconds':>13}")
    real = {}
    for form, models in {"modules": modules, "ONNX": files}.items():
        start, seeds = time.process_time(), mnist / "t10k-images-idx3-ubyte.gz"
        run = dxkit.run(models, seeds, limit=SEEDS, constraints=CONSTRAINT, out=scratch / form)
        seconds, real[form] = time.process_time() - start, count_real(run, files)
        print(f"{form:<10}{len(run):>9}{real[form]:>7}{seconds:>13.1f}")
        real[form] = len(run) if form == "modules" else real[form]
    share = real["ONNX"] / real["modules"]
    good = share >= TARGET and real["ONNX"] == len(run)
    print(f"ONNX gives {share:.1%} as many; the target is {TARGET:.0%}: {verdict(good)}")
    return good


@click.command()
@click.option("--data", envvar="DXKIT_DATA", required=True, type=click.Path(True, path_type=Path))
def main(data):
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(data / "mnist", Path(scratch)) else 1)


if __name__ == "__main__":
    main()
