"""How often `dxkit compare` names a segment that is planted in Adult, and one that is not there."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from dxkit_compare.segments import find_segments
from tests.plugins.commands.test_compare_segments import answers_of, flips, read_adult


def main():
    frame, inputs = read_adult(Path(os.environ["DXKIT_DATA"]))
    inside = (frame.marital == "Married-civ-spouse") & (frame.age > 45)

    def first(flipped):
        found = find_segments(answers_of(inputs, flipped))
        return ", and ".join(sorted(found[0].description.split(", and "))) if found else "none"

    print("planted:", Counter(first(flips(inside, seed)) for seed in range(50)))
    rates = enumerate(np.geomspace(0.003, 0.3, 300))
    print("random:", Counter(first(flips(inside, seed, (rate, rate))) for seed, rate in rates))


if __name__ == "__main__":
    main()
