"""Another release may read other layers of the same model. What was counted on them is stale."""

import json
import sqlite3
from contextlib import closing

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import dxkit
from tests.conftest import ZOO


def test_resuming_counts_the_coverage_again(seeds):
    expected = dxkit.run(ZOO[:2], seeds, out="run").summary()
    with closing(sqlite3.connect("run/run.sqlite", isolation_level=None)) as database:
        (text,) = database.execute("SELECT value FROM meta WHERE key = 'progress'").fetchone()
        progress = json.loads(text)
        progress["layers"]["lenet1"] = progress["layers"]["lenet4"]
        database.execute("UPDATE meta SET value = ? WHERE key = 'progress'", [json.dumps(progress)])
        database.execute(
            "UPDATE criteria SET state = (SELECT state FROM criteria WHERE model = 'lenet4')"
        )
    assert dxkit.run(out="run", resume=True).summary()["coverage"] == expected["coverage"]


def test_a_saved_fit_is_refused(seeds):
    dxkit.coverage(ZOO[0], seeds, "snac", train=seeds, save_fit="fit.safetensors")
    with safe_open("fit.safetensors", "pt") as file:
        metadata = file.metadata()
    tensors = load_file("fit.safetensors")
    tensors |= {key: torch.tensor([0]) for key in tensors if key.endswith("layers")}
    save_file(tensors, "other.safetensors", metadata)
    with pytest.raises(dxkit.InputError, match="other layers"):
        dxkit.coverage(ZOO[0], seeds, "snac", train="other.safetensors")
