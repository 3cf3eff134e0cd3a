"""How early `rank` puts a model's mistakes: `python -m tests.bench.ranking`.

It exits with 1 if rivals do not help on some model, or memory is not flat.
`docs/reference/benchmarks.md` has the method and figures.
"""

import gzip
import subprocess
import sys

import numpy as np
import torch
from dnn_tip.apfd import apfd_from_order

from dxkit_rank import rank
from dxkit_zoo.loader import load
from tests import cifar, independent
from tests.bench.lenets import NAMES
from tests.bench.parts import command_of

RESAMPLES = 1000
CRITERION = "topk"


def apfd_of(places, wrong):
    return apfd_from_order(wrong, places.argsort(kind="stable"))


def compared(networks, inputs, tensor, labels):
    """Each model in turn, with the others as its rivals. The interval resamples the inputs."""
    print(f"{'model':<10}{'wrong':>7}{'best':>7}{CRITERION:>7}{'own':>7}{'rivals':>8}  gain (95%)")
    met = True
    for name, network in networks.items():
        with torch.no_grad():
            answers = torch.cat([network(one).argmax(1) for one in tensor.split(100)])
        wrong = answers.numpy() != labels
        covering = rank({name: network}, inputs, CRITERION).order.argsort()
        own = rank({name: network}, inputs).order.argsort()
        rivals = rank({name: network} | networks, inputs).order.argsort()
        draws = np.random.default_rng(0).integers(len(wrong), size=(RESAMPLES, len(wrong)))
        gains = [apfd_of(rivals[at], wrong[at]) - apfd_of(own[at], wrong[at]) for at in draws]
        low, high = np.quantile(gains, [0.025, 0.975])
        figures = [apfd_of(one, wrong) for one in (covering, own, rivals)]
        print(
            f"{name:<10}{wrong.sum():>7}{1 - wrong.mean() / 2:>7.3f}{figures[0]:>7.3f}"
            f"{figures[1]:>7.3f}{figures[2]:>8.3f}  {figures[2] - figures[1]:+.3f} "
            f"({low:+.3f} to {high:+.3f})"
        )
        met &= figures[2] > figures[1]
    return met


def lenets(data, folder):
    digits = independent.read_digits(data / "mnist/t10k-images-idx3-ubyte.gz")
    with gzip.open(data / "mnist/t10k-labels-idx1-ubyte.gz") as file:
        labels = np.frombuffer(file.read(), np.uint8, offset=8)
    networks = {name: load(name, data / f"mnist/{name}.h5").function for name in NAMES}
    return compared(networks, digits, torch.tensor(digits)[:, None] / 255, labels)


def resnets(data, folder):
    images, labels = cifar.images(data)
    networks = {f"resnet{depth}": cifar.trained(data, depth) for depth in (20, 32)}
    return compared(networks, images, images, labels.numpy())


def memory(data, folder):
    """The peak of a process that ranks ten times as many digits."""
    digits = independent.read_digits(data / "mnist/train-images-idx3-ubyte.gz")
    script = (
        "import sys, dxkit_rank; "
        "dxkit_rank.rank('zoo:lenet5', *sys.argv[1:3], out=sys.argv[3], overwrite=True); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    met = True
    for by in ("uncertainty", CRITERION):
        peaks = []
        for count in (6_000, 60_000):
            np.save(folder / "digits.npy", digits[:count])
            words = [sys.executable, "-c", script, folder / "digits.npy", by, folder / "out.csv"]
            peaks.append(int(subprocess.check_output(words)) / 1024)
        print(f"{by}: {peaks[0]:.0f} MB for 6,000 digits, and {peaks[1]:.0f} MB for 60,000")
        met &= peaks[1] < 1.1 * peaks[0]
    return met


if __name__ == "__main__":
    command_of(lenets, resnets, memory)()
