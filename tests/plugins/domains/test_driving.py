import numpy as np
import pytest
import torch
from PIL import Image

import dxkit
from dxkit.protocols import Case
from dxkit_driving.arrows import COLOURS, with_arrows
from dxkit_driving.steering import Steering
from dxkit_oracles.tolerance import Tolerance


def by_model(rows):
    return dict(zip("abc", torch.tensor(rows).reshape(len(rows), -1, 1).unbind(1), strict=False))


def test_steering_needs_both_a_gap_and_opposite_sides():
    outputs = by_model([[0.15, -0.1, 0.0], [0.9, 0.1, 0.2], [0.09, -0.09, 0.0], [-0.3, -0.6, 0.01]])
    case = Case(torch.arange(4), None, by_model([[0.15, 0.1, 0.1]] * 4))
    assert Steering().judge(outputs, case).tolist() == [True, False, False, True]
    nearest = Steering().distance(outputs, case).amax(1)
    assert nearest.tolist() == pytest.approx([0.05, -0.1, -0.02, 0.01], abs=1e-6)
    assert Steering().faults(outputs, case)[0] == [("b", "left", "right")]


def test_tolerance_adds_an_absolute_and_a_relative_part():
    outputs = by_model([[100.0, 112.5], [100.0, 112.0], [0.0, -1.2], [0.0, 1.1]])
    case = Case(torch.arange(4), None, by_model([[100.0, 100.0]] * 2 + [[0.0, 0.0]] * 2))
    oracle = Tolerance(absolute=1, relative=0.1)
    assert oracle.judge(outputs, case).tolist() == [True, False, True, False]
    assert oracle.distance(outputs, case).amax(1)[0] == pytest.approx(12.5 - 1 - 11.25)
    assert oracle.faults(outputs, case)[2] == [("b", "output 0", "lower")]


def test_a_positive_angle_points_left():
    drawn = np.asarray(with_arrows(Image.new("RGB", (200, 200)), [0.5, -0.5]))
    for colour, side in zip(COLOURS, (-1, 1), strict=False):
        rows, columns = np.nonzero(
            (drawn == Image.new("RGB", (1, 1), colour).getpixel((0, 0))).all(2)
        )
        assert np.median((columns - 100) / (200 - rows)) == pytest.approx(side * np.tan(0.5), 0.1)


def test_a_search_on_frames_with_its_pictures(cli):
    frames = np.full((5, 30, 30, 3), 128, np.uint8)
    models = {
        "top": lambda x: 3 * (x[:, :, :15].mean((1, 2, 3)) - 0.49),
        "bottom": lambda x: 3 * (x[:, :, 15:].mean((1, 2, 3)) - 0.49),
    }
    run = dxkit.run(models, frames, domain="driving", out="run")
    assert len(run) == 5 and not any(run.summary()["odd_one_out"].values())
    for finding in run:
        pixels = np.asarray(finding.input) / 255
        angles = 3 * (pixels[:15].mean() - 0.49), 3 * (pixels[15:].mean() - 0.49)
        assert min(angles) < 0 < max(angles) and np.ptp(angles) > 0.2
    cli("export", "run", "drawn", "--pictures")
    picture = Image.open("drawn/finding-000000-seed-000000.png")
    assert picture.width > 400 and (0xE6, 0x9F, 0) in {c for _, c in picture.getcolors(10**6)}
