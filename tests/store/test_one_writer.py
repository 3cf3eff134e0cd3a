"""No command mixes two runs, and every one that writes holds the run throughout."""

import errno
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import filelock
import pytest
import torch

import dxkit
from dxkit import tools
from dxkit.store import database, writer
from dxkit_triage import shrink
from tests.conftest import ZOO
from tests.runner.test_search import Offer, search, threshold


@pytest.fixture
def run(stored_run):
    return dxkit.Run(shutil.copytree(stored_run.path, "r"))


def test_a_run_cannot_be_overwritten_while_it_is_shrunk():
    refusals, models = [], {"a": threshold(10.5), "b": threshold(200)}

    def overwrite():
        try:
            search(Offer(13))
        except dxkit.InputError as error:
            refusals.append(str(error))

    def meddling(x):
        if not refusals:
            (other := threading.Thread(target=overwrite)).start()
            other.join()
        return models["a"](x)

    assert shrink(search(Offer(16)), models | {"a": meddling}).shrunk == 1
    assert "Another run is writing" in refusals[0]
    assert dxkit.replay("r", models).reproduced == 1


@pytest.mark.parametrize(
    "words",
    [
        ["shrink"],
        ["judge", "--referee", "zoo:lenet1"],
        ["judge", "--train", "seeds.npy"],
        ["report", "--train", "seeds.npy"],
        ["trace"],
        ["retrain", "--test", "seeds.npy"],
    ],
)
def test_a_command_that_writes_is_refused_while_another_does(words, run, cli, seeds):
    with filelock.FileLock("r/.lock"):
        assert "Another run is writing" in cli.refuses(words[0], "r", *words[1:])


def test_what_was_opened_before_an_overwrite_neither_reads_nor_writes(run, digits):
    opened = tools.reopen(run)
    batch = next(opened.batches())
    dxkit.run(ZOO[:2], digits[:4], out="r", overwrite=True)
    before = Path("r/run.sqlite").read_bytes()
    for use in (
        lambda: list(run),
        lambda: run.annotate("note", {0: 1}),
        lambda: opened.replace(batch, batch.inputs, batch.recipes),
    ):
        with pytest.raises(dxkit.InputError, match="replaced by another run"):
            use()
    assert Path("r/run.sqlite").read_bytes() == before


@pytest.mark.parametrize(
    "harm",
    [
        "UPDATE findings SET \"constraint\" = 'light' WHERE id = 2",
        "DELETE FROM findings WHERE id = 2",
    ],
)
def test_replay_never_passes_over_a_finding(harm, run, cli):
    with closing(sqlite3.connect("r/run.sqlite")) as connection, connection:
        connection.execute(harm)
    assert "finding 2" in cli.refuses("replay", "r")


@pytest.mark.parametrize("part", ["folder", "file"])
def test_a_read_only_run_is_told_as_that(part, run, cli, monkeypatch):
    def denied(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    # Permissions do not hold back root, as whom tests often run.
    if part == "folder":
        monkeypatch.setattr(filelock.FileLock, "acquire", denied)
    else:
        uri = database.uri_of
        monkeypatch.setattr(database, "uri_of", lambda path: uri(path).replace("=rw", "=ro"))
    message = cli.refuses("judge", "r", "--referee", "zoo:lenet1")
    assert "r is read-only" in message and "--" not in message
    cli("replay", "r")


class Hoarder:
    unit = "count"

    def __init__(self):
        self.seen, self.ballast = 0, torch.zeros(30_000)

    def update(self, activations):
        self.seen += len(activations.outputs)

    def compute(self):
        return self.seen

    def state_dict(self):
        return {"seen": torch.tensor(self.seen), "ballast": self.ballast}

    def load_state_dict(self, state):
        self.seen = int(state["seen"])


def test_a_state_past_the_limit_of_sqlite_costs_only_time(digits, monkeypatch, caplog):
    def limited(path):
        (connection := database.connect(path)).setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100_000)
        return connection

    monkeypatch.setattr(writer, "connect", limited)
    for _ in range(2):
        run = dxkit.run(ZOO, digits[:6], criteria=Hoarder(), out="r", resume=True)
        assert run.summary()["ending"] == "finished"
        assert run.summary()["coverage"]["lenet1"]["<Hoarder>"] == 6 + len(run)
    assert "too large to store" in caplog.text
