"""How long a large CSV takes to be ready to search, and how much memory.

    python -m tests.bench.tables [--before OLDER_CHECKOUT] [--rows 500000]

Each reading is a fresh process that imports dxkit, reads the table, and tries two models on it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parents[2]
FOLDERS = [
    "",
    "plugins",
    *(f"plugins/{one}" for one in ("domains", "search", "runtimes", "commands")),
]
READY = """
import json, resource, sys, time
from dxkit import tools
import dxkit_tabular

models = {"first": lambda rows: rows[:, :2], "second": lambda rows: rows[:, 1:3]}
tools.examine(models, sys.argv[1])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
peak /= 2**20 if sys.platform == "darwin" else 2**10
print(json.dumps({"cpu": time.process_time(), "peak": peak, "from": dxkit_tabular.__file__}))
"""


def write_table(path, count):
    """An id, 8 decimals, 4 whole numbers, 3 columns of text and a label: 104 bytes a row."""
    draw = np.random.default_rng(0)
    words = np.array(["north", "south", "east", "west", "centre", "abroad"])
    with path.open("w") as file:
        print("id", *(f"x{n}" for n in range(15)), "label", sep=",", file=file)
        for start in range(0, count, 10_000):
            size = min(10_000, count - start)
            columns = [
                np.arange(start, start + size),
                *draw.normal(50, 20, (8, size)).round(4),
                *draw.integers(0, 1000, (4, size)),
                *draw.choice(words, (3, size)),
                draw.integers(0, 2, size),
            ]
            rows = zip(*(one.tolist() for one in columns), strict=True)
            file.writelines(",".join(map(str, row)) + "\n" for row in rows)


def measured(checkout, table):
    paths = os.pathsep.join(str(checkout / one) for one in FOLDERS)
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", READY, str(table)],
        env=os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"},
        cwd=table.parent,
        stdout=subprocess.PIPE,
        check=True,
    )
    found = json.loads(done.stdout) | {"wall": time.perf_counter() - start}
    assert Path(found["from"]).is_relative_to(checkout), found["from"]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, help="an older checkout, to set beside this one")
    parser.add_argument("--rows", type=int, default=500_000)
    options = parser.parse_args()
    checkouts = {"now": HERE} | ({"before": options.before.resolve()} if options.before else {})
    with tempfile.TemporaryDirectory() as folder:
        write_table(table := Path(folder) / "table.csv", options.rows)
        print(f"{options.rows:,} rows, {table.stat().st_size / 1e6:.0f} MB", flush=True)
        found = {}
        for name, checkout in checkouts.items():
            one = found[name] = measured(checkout, table)
            print(f"{name}: {one['cpu']:.1f} s of CPU, {one['wall']:.1f} s, {one['peak']:.0f} MiB")
    if options.before:
        ratios = (
            f"{k} {found['now'][k] / found['before'][k]:.2f}" for k in ("cpu", "wall", "peak")
        )
        print("now / before:", ", ".join(ratios))


if __name__ == "__main__":
    main()
