"""Models from Hugging Face give what their own libraries would."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional

import dxkit
from dxkit_loaders.processor import Processor
from dxkit_zoo.loader import load
from tests.model.test_matrix import SEARCH, assert_layers, seen_in

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.mark.slow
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


def test_hugging_face_models_bring_their_preprocessing_and_names():
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessorPil

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 17, "image_size": 32, "patch_size": 8}
    config = ViTConfig(**sizes, num_hidden_layers=1, num_attention_heads=2, initializer_range=0.3)
    config.id2label = {0: "cat, moggy", 1: "dog", 2: "eel"}
    network = ViTForImageClassification(config).eval()
    network.save_pretrained("tiny")
    processor = ViTImageProcessorPil(size=32, image_mean=[0.2, 0.4, 0.6], image_std=[0.5, 0.3, 0.1])
    processor.save_pretrained("tiny")

    photos = torch.randint(256, (6, 3, 32, 32), dtype=torch.uint8)
    inner = next(one for one in network.modules() if getattr(one, "out_features", 0) == 17)
    caught = []
    inner.register_forward_hook(lambda *call: caught.append(functional.gelu(call[2]).mT))
    logits = network(**processor(list(photos.numpy()), return_tensors="pt")).logits
    examined, seen, outputs = seen_in("hf:tiny", photos / 255)
    assert_layers([*seen, outputs], [caught[0], logits])
    assert examined.class_names == ["cat", "dog", "eel"]
    # As a plain module, it returns one of the library's own objects.
    assert len(dxkit.run(["hf:tiny", network], photos, oracle="changed", **SEARCH)) == 6


@pytest.fixture
def photo(data):
    return Image.open(sorted(data.glob("imagenet/photos/*"))[0]).convert("RGB")


def as_batch(picture):
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None] / 255


def test_resnet50_matches_the_pipeline_of_transformers(photo):
    name = "microsoft/resnet-50"
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(photo, return_tensors="pt")
    theirs = transformers.AutoModelForImageClassification.from_pretrained(name)(**inputs).logits
    ours = load("resnet50")(as_batch(photo))
    assert ours.argmax() == theirs.argmax()
    assert (ours - theirs).abs().max() < 0.05 * theirs.abs().max()


class ResNet18:
    """timm's pipeline, written out from the repository's config and weights."""

    def __init__(self, repository="timm/resnet18.a1_in1k"):
        config = Path(hf_hub_download(repository, "config.json")).read_text("utf-8")
        self.config = json.loads(config)["pretrained_cfg"]
        self.weights = load_file(hf_hub_download(repository, "model.safetensors"))
        self.mean, self.std = (torch.tensor(self.config[k])[:, None, None] for k in ("mean", "std"))

    def cropped(self, photo):
        """timm crops with torchvision, which rounds half of an odd margin to the even number."""
        side = self.config["input_size"][1]
        shortest = int(side / self.config["crop_pct"])
        size = [int(shortest * one / min(photo.size)) for one in photo.size]
        left, top = (round((one - side) / 2) for one in size)
        scaled = photo.resize(size, Image.Resampling[self.config["interpolation"].upper()])
        return scaled.crop((left, top, left + side, top + side))

    def layer(self, x, convolution, norm, stride=1):
        kernel = self.weights[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(self.weights[f"{norm}.{part}"] for part in parts))

    def block(self, x, name, stride):
        inner = self.layer(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        if stride == 2:
            x = self.layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return (x + self.layer(inner, f"{name}.conv2", f"{name}.bn2")).relu()

    def normalised(self, cropped):
        return (as_batch(cropped) - self.mean) / self.std

    def logits(self, cropped):
        x = self.layer(self.normalised(cropped), "conv1", "bn1", stride=2).relu()
        x = functional.max_pool2d(x, 3, stride=2, padding=1)
        for stage, stride in enumerate((1, 2, 2, 2), 1):
            x = self.block(self.block(x, f"layer{stage}.0", stride), f"layer{stage}.1", 1)
        return functional.linear(x.mean((2, 3)), self.weights["fc.weight"], self.weights["fc.bias"])


def test_resnet18_is_timms_network(photo):
    reference = ResNet18()
    cropped = reference.cropped(photo)
    ours = load("resnet18")(as_batch(cropped))
    torch.testing.assert_close(ours, reference.logits(cropped), atol=1e-3, rtol=0)


def test_resnet18_scales_and_crops_a_photo_as_timm_does(photo):
    """Pillow rounds to whole levels twice and dxkit does not: about 0.3 levels on average."""
    reference = ResNet18()
    theirs = reference.normalised(reference.cropped(photo))
    ours = load("resnet18").function.processor(as_batch(photo))
    assert 255 * ((ours - theirs) * reference.std).abs().mean() < 0.35
