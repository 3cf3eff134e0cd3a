import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dxkit
from tests import independent
from tests.conftest import MODELS, ZOO


@pytest.mark.slow
@pytest.mark.parametrize(
    "convert",
    [
        lambda digits: digits,
        lambda digits: digits[:, None].astype(np.float32) / 255,
        lambda digits: digits[..., None].astype(np.float64),
        lambda digits: digits.astype(np.int64),
        lambda digits: digits.astype(np.uint16) * 257,
    ],
)
def test_npz_has_the_dtype_and_layout_of_the_seeds(digits, convert):
    seeds = convert(digits[:6])
    run = dxkit.run(ZOO, seeds, constraints="occlusion:size=6", out="r")
    with np.load(dxkit.export(run, "x.npz", with_seeds=True)) as saved:
        assert (saved["inputs"].dtype, saved["inputs"].shape[1:]) == (seeds.dtype, seeds.shape[1:])
        assert np.array_equal(saved["seeds"], seeds[saved["seed_index"]])
        changed = (saved["inputs"] != saved["seeds"]).reshape(len(run), -1).sum(1)
        assert len(changed) and ((changed > 0) & (changed <= 36)).all()


def test_a_run_without_findings_exports_and_replays(cli, seeds):
    cli("run", "-m", "zoo:lenet1", "-m", "zoo:lenet1", "--seeds", seeds, "--steps", 1, "--out", "r")
    cli("export", "r", "x.npz")
    assert np.load("x.npz")["inputs"].shape == (0, 28, 28)
    assert cli.json("replay", "r")["findings"] == 0


def test_files_match_the_store(stored_run, digits):
    folder = dxkit.export(stored_run, "files", with_seeds=True)
    rows, images = independent.read_export(folder)
    assert np.array_equal(images, [np.asarray(finding.input) for finding in stored_run])
    for row, finding in zip(rows, stored_run, strict=True):
        assert np.array_equal(Image.open(folder / row["seed_file"]), digits[finding.seed_index])
        assert row["lenet4 after"] == finding.answers["lenet4"]


def test_an_export_replaces_only_an_earlier_one_and_only_when_told(cli, stored_run):
    Path("files").mkdir()
    Path("files/seed-1.jpg").write_text("mine")
    cli("export", stored_run.path, "files", "--with-seeds")
    assert "--overwrite" in cli.refuses("export", stored_run.path, "files")
    cli("export", stored_run.path, "files", "--overwrite")
    assert len(list(Path("files").iterdir())) == len(stored_run) + 2
    assert Path("files/seed-1.jpg").read_text() == "mine"
    assert "not exported as .npy" in cli.refuses("export", stored_run.path, "x.npy")
    assert "is a file" in cli.refuses("export", stored_run.path, "files/seed-1.jpg", "--overwrite")
    assert "cannot be written" in cli.refuses("export", stored_run.path, "files/seed-1.jpg/x.csv")


def test_names_stay_text_in_a_spreadsheet(digits):
    Path("in").mkdir()
    Image.fromarray(digits[0]).save('in/=1+1,"é".png')
    models = {"@old": ZOO[0], "new": ZOO[2]}
    run = dxkit.run(models, "in", constraints="occlusion:size=10", out="r")
    with dxkit.export(run, "x.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["seed_name"] == '\'=1+1,"é".png'
    assert row["'@old before"] == "7"


def test_exporting_imports_nothing_that_the_run_names(cli, seeds):
    Path("mine.py").write_text(
        "open('imported', 'w').close()\nfrom dxkit_image.domain import Images as Mine"
    )
    cli("run", *MODELS, "--seeds", seeds, "--domain", "mine.py:Mine", "--out", "r")
    Path("imported").unlink()
    assert "--domain" in cli.refuses("export", "r", "x.npz")
    assert "confirmed finding" in str(dxkit.Run("r"))
    assert not Path("imported").exists()
    cli("export", "r", "x.npz", "--domain", "mine.py:Mine")
