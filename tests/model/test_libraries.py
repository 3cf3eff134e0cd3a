"""Where torch, transformers, onnxruntime and Pillow do other than one would think."""

import argparse
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch import nn

import dxkit
from dxkit import tools
from dxkit.model.fingerprint import fingerprint
from dxkit.model.precision import converted
from dxkit.model.weights import load_weights
from dxkit_image.pairs import write
from dxkit_loaders.processor import Processor
from tests import twins

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def outputs_of(model, inputs):
    (seen,) = tools.examine([model], inputs).models.values()
    return seen.read(inputs, [layer.name for layer in seen.layers]).outputs


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.jit.freeze(torch.jit.script(nn.Sequential(nn.Linear(3, 2)).eval())),
        lambda: converted(nn.LSTM(3, 2), "int8"),
    ],
    ids=["frozen", "int8 lstm"],
)
def test_weights_outside_a_plain_state_dict_are_fingerprinted(make):
    marks = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        marks.append(fingerprint(dxkit.Model(make())))
    assert marks[0] == marks[1] != marks[2]


def test_two_models_without_weights_are_not_taken_for_one():
    assert fingerprint(dxkit.Model(nn.Flatten())) is None


def test_an_int8_transformer_runs():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    network, rows = nn.TransformerEncoder(layer, 2).eval(), torch.rand(3, 5, 8)
    with torch.no_grad():
        assert 0 < (converted(network, "int8")(rows) - network(rows)).abs().max() < 0.1


def test_a_checkpoint_saved_under_numpy_1_loads_and_the_users_allowances_stay():
    trained, fresh = nn.Linear(2, 2), nn.Linear(2, 2)
    torch.save({"model": trained.state_dict(), "best": np.float64(0.9)}, "new.pt")
    with zipfile.ZipFile("new.pt") as new, zipfile.ZipFile("old.pt", "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core", b"numpy.core"))
    with torch.serialization.safe_globals([argparse.Namespace]):
        load_weights(fresh, "old.pt")
        assert argparse.Namespace in torch.serialization.get_safe_globals()
    assert torch.equal(fresh.weight, trained.weight)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ViT", {}),
        ("DeiT", {"size": 256, "crop_size": 224}),
        ("Beit", {}),
        ("Bit", {}),
        ("CLIP", {}),
        ("ConvNext", {"size": 224}),
        ("ConvNext", {}),
        ("EfficientNet", {}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("Levit", {}),
        ("MobileNetV2", {}),
        ("MobileViT", {}),
        ("PoolFormer", {}),
        ("Siglip", {}),
    ],
)
def test_preprocessing_is_that_of_transformers(family, settings):
    own = getattr(transformers, f"{family}ImageProcessorPil")(**settings)
    blots = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
    photo = Image.fromarray(blots).resize((500, 375), Image.Resampling.BICUBIC)
    ours = Processor.from_transformers(own.to_dict())
    pixels = torch.from_numpy(np.array(photo)).permute(2, 0, 1)[None] / 255
    theirs = own(photo, return_tensors="pt")["pixel_values"]
    assert (ours(pixels) - theirs).abs().mean() < 0.01 * theirs.std()
    assert ours.matches(own)
    ours.bgr = not ours.bgr
    assert not ours.matches(own)


def test_a_repository_cannot_name_a_pickle_as_its_weights(cli, seeds):
    Path("repo").mkdir()
    config = {"model_type": "vit", "transformers_weights": "adapter_model.bin"}
    Path("repo/config.json").write_text(json.dumps(config))
    assert "which is a pickle" in cli.refuses("coverage", "-m", "hf:repo", "--inputs", seeds)


def test_a_link_to_an_onnx_file_finds_the_weights_beside_that(lenets, digits):
    import onnx

    x = torch.tensor(digits[:4])[:, None] / 255
    Path("v2").mkdir()
    whole = onnx.load(twins.to_onnx(lenets["lenet5"], x, "whole.onnx"))
    onnx.save(whole, "v2/net.onnx", save_as_external_data=True, location="net.data")
    Path("latest.onnx").symlink_to("v2/net.onnx")
    assert torch.allclose(outputs_of("latest.onnx", x), lenets["lenet5"](x), atol=1e-4)


def test_onnx_neurons_are_read_after_a_transpose_and_a_flattening(digits):
    class Flattening(nn.Sequential):
        def forward(self, images):
            return self[1](self[0](images).permute(0, 2, 3, 1).flatten(1).relu())

    x = torch.tensor(digits[:4])[:, None] / 255
    network = Flattening(nn.Conv2d(1, 2, 7, 7), nn.Linear(32, 3))
    assert torch.allclose(outputs_of(twins.to_onnx(network, x, "n.onnx"), x), network(x), atol=1e-5)


def test_an_image_whose_tags_cannot_be_read_is_taken_as_upright(digits):
    Path("seeds").mkdir()
    Image.fromarray(digits[0]).save("seeds/a.png", exif=b"Exif\0\0not tags")
    seen = tools.examine("zoo:lenet1", "seeds").seeds([0])
    assert np.array_equal((seen[0, 0] * 255).round(), digits[0])


def test_accents_are_not_drawn_as_boxes():
    pictures = [Image.new("RGB", (80, 20)) for _ in range(2)]
    for picture, text in zip(pictures, ("Křižák", "Krizak"), strict=True):
        write(picture, (0, 0), text, "white")
    assert pictures[0].tobytes() == pictures[1].tobytes() and pictures[0].getbbox()
