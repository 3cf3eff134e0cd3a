import os
from pathlib import Path

import pytest
import torch

import dxkit
from tests.model.test_matrix import as_keras

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.onnx", b"not a model", "m.onnx cannot be loaded"),
        ("m.onnx", b"", "m.onnx cannot be loaded"),
        ("m.pt2", b"PK", "neither TorchScript nor"),
        ("m.keras", b"PK", "m.keras cannot be loaded"),
        ("m.pkl", b"", "pickled model is never loaded"),
        ("m.pth", None, "net.py:Net,weights=m.pth"),
    ],
)
def test_a_file_that_is_no_model_is_explained(name, content, words, lenets, cli, seeds):
    os.environ["KERAS_BACKEND"] = "torch"
    torch.save(lenets["lenet5"], name) if content is None else Path(name).write_bytes(content)
    assert words in cli.refuses("coverage", "-m", name, "--inputs", seeds)


def test_a_keras_model_with_dropout_resumes(lenets, digits):
    settings = {"oracle": "changed", "steps": 1, "out": "run"}
    run = dxkit.run([as_keras(lenets["lenet5"], "m.keras")], digits[:4], **settings)
    assert len(dxkit.run(seeds=digits[:4], out="run", resume=True)) == len(run)
