"""More seeds, more workers, and kills: `python -m tests.bench.scale [PART]...`.

It exits with 1 if a target is missed.
"""

import json
import multiprocessing
import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import torch

import dxkit
from tests import independent
from tests.bench.domains import report, share
from tests.bench.parts import command_of
from tests.bench.searches import lenets
from tests.isolated import isolated


def measured(models, *words, threads=None, alone=False):
    """The summary of `dxkit run` in a process of its own, with its peak memory in MiB."""
    command = [sys.executable, "-m", "dxkit", "run", "--json", "--overwrite", *map(str, words)]
    command += [word for model in models for word in ("-m", model)]
    own = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    with subprocess.Popen(
        isolated(*command) if alone else command, stdout=subprocess.PIPE, env=own
    ) as process:
        summary = json.load(process.stdout)
        return summary | {"memory": os.wait4(process.pid, 0)[2].ru_maxrss / 1024}


def seeds(data, scratch):
    models, _, training = lenets(data)
    runs = []
    for count in (3000, 30000):
        np.save(scratch / "seeds.npy", independent.read_digits(training)[:count])
        words = ["--seeds", scratch / "seeds.npy", "--constraint", "linf:eps=32", "--out", scratch]
        runs.append(one := measured(models, *words))
        report(f"{count:,} seeds", f"{one['seconds']:.1f} s, {one['memory']:.0f} MiB", True)
    slower, larger = (runs[1][key] / runs[0][key] for key in ("seconds", "memory"))
    met = report("  time", f"{slower:.1f} times", slower <= 11)
    return met & report("  memory", f"{larger:.2f} times", larger <= 1.2)


def photos(data, scratch):
    words = ["--seeds", data / "imagenet/photos", "--limit", 24, "--out", scratch]
    one = measured(["zoo:resnet50", "zoo:resnet18", "zoo:vit"], *words)
    figure = f"{one['memory'] / 1024:.1f} GiB; {one['findings']} in {one['seconds']:.0f} s"
    return report("The ImageNet trio on 24 photos", figure, one["memory"] < 6 * 1024)


def workers(data, scratch):
    models, digits, _ = lenets(data)
    words = ["--seeds", digits, "--limit", 8000, "--out", scratch, "--workers"]
    one, two = (measured(models, *words, count, threads=1, alone=True) for count in (1, 2))
    for title, run in (("One worker", one), ("Two", two)):
        report(title, f"{run['findings']:,} in {run['seconds']:.1f} s", True)
    ratio = one["seconds"] / two["seconds"]
    return report("  two are as fast as", f"{ratio:.2f} of one", ratio >= 1.7)


def kills(data, scratch):
    """Each run is a fork of this process, which spares it the start-up."""
    torch.set_num_threads(1)
    models, digits, _ = lenets(data)
    settings = {"limit": 300, "batch_size": 32, "steps": 6, "constraints": "linf:eps=32"}
    np.save(source := scratch / "seeds.npy", independent.read_digits(digits)[:300])
    whole = dxkit.run(models, source, out=scratch / "whole", **settings).summary()
    draw, intact, cut = random.Random(0), 0, 0
    for number in range(50):
        out = scratch / f"killed{number}"
        child = multiprocessing.get_context("fork").Process(
            target=dxkit.run, args=(models, source), kwargs=settings | {"out": out}
        )
        child.start()
        while not (out / "run.sqlite").exists() and child.is_alive():
            time.sleep(0.001)
        time.sleep(draw.uniform(0, whole["seconds"]))
        child.kill()
        child.join()
        cut += dxkit.Run(out).summary()["ending"] == "interrupted"
        before = [(one.seed_index, one.input.to_bytes()) for one in dxkit.Run(out)]
        holds = dxkit.replay(out).reproduced == len(before)
        after = [(one.seed_index, one.input.to_bytes()) for one in dxkit.run(out=out, resume=True)]
        with closing(sqlite3.connect(out / "run.sqlite")) as connection:
            (closed,) = connection.execute("SELECT count(*) FROM closed").fetchone()
        once = closed == 300 - whole["already_disagree"] and len(dict(after)) == len(after)
        intact += holds and once and after[: len(before)] == before
    report("Runs that were cut off before their end", f"{cut} of 50", True)
    return share("Killed runs that open, replay and resume", intact, 50, 1)


if __name__ == "__main__":
    command_of(kills, seeds, photos, workers)()
