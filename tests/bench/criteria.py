"""What criteria cost, and what steering by them gains: `python -m tests.bench.criteria`.

It exits with 1 if a target is missed.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import torch

import dxkit
from dxkit_zoo.loader import load
from tests import independent
from tests.bench.lenets import NAMES, verdict
from tests.reference_criteria import dnn_tip_coverage, layers_of

SEEDS, TRAIN, BATCH = 300, 6000, 256
STEERING = ["nc:threshold=0.75", "snac", "nbc", "kmnc:k=100", "topk:k=3"]
# The models over which at least a quarter less must be left uncovered.
STEERING_TARGETS = {"snac": "all", "nc:threshold=0.75": "lenet5"}
MEASURED = ["nc:threshold=0.75,scaling=raw", "kmnc:k=1000", "nbc", "snac", "topk:k=3"]


class Bench:
    def __init__(self, mnist, scratch):
        self.models = {name: load(name, mnist / f"{name}.h5") for name in NAMES}
        self.mnist, self.scratch = mnist, scratch
        self.digits = independent.read_digits(mnist / "t10k-images-idx3-ubyte.gz")
        self.train = independent.read_digits(mnist / "train-images-idx3-ubyte.gz")[:TRAIN]
        self.fit = scratch / "fit.safetensors"
        self.measure(self.digits[:1], ["snac"], train=self.train, save_fit=self.fit)

    def measure(self, inputs, criteria, **settings):
        return dxkit.coverage(self.models, inputs, criteria, noise=False, **settings)

    def search(self, criterion, **settings):
        settings |= {"criteria": criterion, "constraints": "linf:eps=32", "overwrite": True}
        if not criterion.startswith(("nc", "topk")):
            settings["train"] = self.fit
        return dxkit.run(self.models, self.digits[:SEEDS], out=self.scratch / "run", **settings)

    def steering(self):
        layers = self.measure(self.digits[:1], "nc").layers
        sizes = {m: sum(one.neurons for one in layers[m]["nc"].values()) for m in NAMES}

        def uncovered(values, spec):
            left = {model: 1 - values[model][spec] for model in NAMES}
            return left | {"all": sum(left[m] * sizes[m] for m in NAMES) / sum(sizes.values())}

        print("Left uncovered: by the seeds, after margin, after coverage; how much less")
        met = True
        for spec in STEERING:
            margin, steered = (
                self.search(spec, objectives=objective, steps=20, keep_coverage=True).summary()
                for objective in ("margin", "coverage")
            )
            columns = [margin["seed_coverage"], margin["coverage"], steered["coverage"]]
            for model in [*NAMES, "all"]:
                left = [uncovered(values, spec)[model] for values in columns]
                less = 1 - left[2] / left[1] if left[1] else 0
                line = f"{spec:<20}{model:<8}{''.join(f'{one:>8.1%}' for one in left)}{less:>8.1%}"
                if STEERING_TARGETS.get(spec) == model:
                    line += f"  target 25%: {verdict(less >= 0.25)}"
                    met &= less >= 0.25
                print(line)
            print(f"{'':<20}findings {margin['findings']} and {steered['findings']}")

        print("\nmargin + coverage:weight=W: findings, and the share of all neurons left uncovered")
        for spec in STEERING:
            cells = []
            for weight in (0, 0.1, 1, 10, 100):
                objectives = ["margin", f"coverage:weight={weight}"]
                summary = self.search(spec, objectives=objectives, keep_coverage=True).summary()
                left = uncovered(summary["coverage"], spec)["all"]
                cells.append(f"{weight:>5}: {summary['findings']:>3} {left:>5.1%}")
            print(f"{spec:<20}{' '.join(cells)}")
        return met

    def cost(self):
        networks = [model.function for model in self.models.values()]
        known = [layers_of(network, self.train) for network in networks]

        def inference(layout):
            with torch.no_grad():
                for start in range(0, len(self.digits), BATCH):
                    batch = torch.tensor(self.digits[start : start + BATCH])[:, None] / 255
                    for network in networks:
                        network(batch.to(memory_format=layout))

        def dnn_tip():
            for network, train in zip(networks, known, strict=True):
                dnn_tip_coverage(train, layers_of(network, self.digits), sections=1000)

        contenders = {
            "dxkit": lambda: self.measure(self.digits, MEASURED, train=self.fit),
            "plain inference": lambda: inference(torch.contiguous_format),
            "inference, channels-last": lambda: inference(torch.channels_last),
        }
        times = {name: [] for name in contenders}
        for _ in range(6):
            for name, contender in contenders.items():
                times[name].append(_timed(contender))
        times = {name: runs[1:] for name, runs in times.items()} | {"dnn-tip": [_timed(dnn_tip)]}
        print(f"\nFive criteria, three models, {len(self.digits):,} digits: seconds; dxkit takes")
        met = True
        for name, runs in times.items():
            ratio = statistics.median(times["dxkit"]) / statistics.median(runs)
            line = f"{name:<28}{statistics.median(runs):>7.2f} ({min(runs):.2f}-{max(runs):.2f})"
            line += f"{ratio:>8.3f}x"
            if most := {"plain inference": 1.5, "dnn-tip": 1}.get(name):
                line += f"  target {most}x: {verdict(ratio <= most)}"
                met &= ratio <= most
            print(line)
        return met

    def memory(self):
        """In a process each, reading a .npy file, whose mapped pages count too."""
        peaks = {}
        models = [f"--model=zoo:{name},weights={self.mnist / name}.h5" for name in NAMES]
        for count in (10_000, 100_000):
            np.save(source := self.scratch / "many.npy", np.resize(self.digits, (count, 28, 28)))
            words = ["coverage", *models, "--inputs", source, "--train", self.fit, "--no-noise"]
            words += [f"--criterion={spec}" for spec in MEASURED]
            output = subprocess.check_output([sys.executable, "-c", _PEAK, *words], text=True)
            peaks[count] = int(output.split()[-1]) / 1024
            print(f"{count:>9,} inputs: {peaks[count]:.0f} MiB at the peak")
        flat = peaks[100_000] <= 1.05 * peaks[10_000]
        print(f"Ten times the inputs take {peaks[100_000] / peaks[10_000]:.2f}x: {verdict(flat)}")
        return flat


_PEAK = """
from dxkit.cli import main
main(standalone_mode=False)
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


def _timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


PARTS = ["steering", "cost", "memory"]


@click.command()
@click.option("--data", envvar="DXKIT_DATA", required=True, type=click.Path(True, path_type=Path))
@click.option("--only", type=click.Choice(PARTS), multiple=True)
def main(data, only):
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(data / "mnist", Path(scratch))
        met = [getattr(bench, part)() for part in only or PARTS]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
