import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import dxkit
from dxkit.store.folder import claimed
from tests.conftest import MODELS, stored


@pytest.fixture
def copy(stored_run):
    return Path(shutil.copytree(stored_run.path, "my run? #1")) / "run.sqlite"


def execute(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(sql)


def test_a_run_opens_wherever_it_is_moved(stored_run, copy):
    assert stored(dxkit.Run(copy.parent)) == stored(dxkit.Run(copy)) == stored(stored_run) != []


def test_a_run_is_a_sequence(stored_run):
    assert [finding.id for finding in stored_run] == list(range(len(stored_run)))
    assert stored_run[-1].id == len(stored_run) - 1
    with pytest.raises(IndexError):
        stored_run[len(stored_run)]


def test_an_existing_run_is_kept_unless_told(cli, copy, seeds):
    before = copy.read_bytes()
    command = ["run", *MODELS, "--seeds", seeds, "--out", copy.parent]
    assert "already holds a run" in cli.refuses(*command)
    cli.refuses(*command, "--overwrite", "--constraint", "occlusion:size=99")
    assert copy.read_bytes() == before
    assert cli.json(*command, "--overwrite")["seeds"] == 24


def test_only_one_run_writes_to_a_folder(cli, seeds):
    with claimed(Path("r")):
        assert "Another run is writing" in cli.refuses(
            "run", *MODELS, "--seeds", seeds, "--out", "r"
        )


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(b"not a database" * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20000]), "damaged"),
        (lambda path: path.write_bytes(b""), "not a dxkit run"),
        (lambda path: path.unlink(), "holds no run.sqlite"),
        (lambda path: execute(path, "PRAGMA user_version = 99"), "Upgrade dxkit"),
        (lambda path: execute(path, "UPDATE findings SET input = seed WHERE id = 3"), "finding 3"),
        (lambda path: execute(path, "UPDATE findings SET seed = x'00' WHERE id = 3"), "damaged"),
    ],
)
def test_a_harmed_run_is_named(cli, copy, harm, message):
    harm(copy)
    assert message in cli.refuses("replay", copy.parent)
    assert message in cli.refuses("export", copy.parent, "x.npz")
    assert not Path("x.npz").exists()


def test_an_overwrite_that_fails_with_nothing_found_gives_the_old_run_back(copy, digits):
    before, seeds = copy.read_bytes(), digits[:12].copy()
    seeds[11] = 0
    models = ["zoo:lenet1", lambda x: (x / x.sum((1, 2, 3), keepdim=True)).flatten(1)[:, :10]]
    with pytest.raises(dxkit.InputError, match="seed 11"):
        dxkit.run(models, seeds, out=copy.parent, overwrite=True)
    assert copy.read_bytes() == before
