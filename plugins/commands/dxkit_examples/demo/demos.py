"""The paper's five domains, and fairness. Each demo is the arguments of one `dxkit.run`."""

import importlib.util
import io
import logging
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from dxkit_zoo import ADULT_SCHEMA, DIGITS, cache, mlp
from dxkit_zoo.data_sets import CATEGORIES, DataSet, adult_files
from dxkit_zoo.recipes import RECIPES
from dxkit_zoo.sources import locate

log = logging.getLogger("dxkit.demo")

# Neighbouring frames are near copies.
FRAMES_APART = 4


@dataclass(frozen=True)
class Demo:
    """`settings` is given the folder of data. It trains the models that are lacking."""

    settings: Callable[[Path | None], dict[str, Any]]
    introduction: str


def mnist(data: Path | None) -> dict[str, Any]:
    return {
        "models": ["zoo:lenet1", "zoo:lenet4", "zoo:lenet5"],
        "seeds": DIGITS,
        "domain": "image",
        "constraints": ["light:max=51", "occlusion:size=6", "blackout:size=2,count=6"],
    }


def imagenet(data: Path | None) -> dict[str, Any]:
    photos = locate("imagenet", data)
    return {
        "models": ["zoo:resnet50", "zoo:resnet18", "zoo:vit"],
        "seeds": photos,
        "limit": 10,
        "domain": "image:size=224,channels=3",
        "constraints": ["light:max=51", "occlusion:size=40", "blackout:size=6,count=20"],
    }


def driving(data: Path | None) -> dict[str, Any]:
    road = RECIPES["driving"].read(data)
    models = RECIPES["driving"].trained(road, progress=True)
    return {
        "models": models,
        "seeds": _held_out_frames(road),
        "domain": "driving",
        "constraints": ["light:max=51", "occlusion:size=20", "blackout:size=4,count=12"],
    }


def pdf(data: Path | None) -> dict[str, Any]:
    malicious = locate("pdf", data)
    authors = {name: malicious.with_name(f"mlp{name[-1]}.h5") for name in mlp.PDF}
    if all(map(Path.exists, authors.values())) and importlib.util.find_spec("h5py"):
        log.info("Using the DeepXplore authors' weights.")
        models = [f"zoo:{name},weights={weights}" for name, weights in authors.items()]
    else:
        models = RECIPES["pdf"].trained(RECIPES["pdf"].read(data), progress=True)
    return {"models": models, "seeds": malicious, "limit": 2000, "domain": "pdf"}


def drebin(data: Path | None) -> dict[str, Any]:
    table = locate("android", data)
    models = RECIPES["drebin"].trained(RECIPES["drebin"].read(data), progress=True)
    domain = f"drebin:categories={table.with_name(CATEGORIES)}"
    return {"models": models, "seeds": table, "limit": 2000, "domain": domain}


def fairness(data: Path | None) -> dict[str, Any]:
    models = RECIPES["adult"].trained(RECIPES["adult"].read(data), progress=True)
    return {
        "models": models,
        "seeds": adult_files(data)[1],
        "limit": 2000,
        "domain": f"tabular:schema={ADULT_SCHEMA},header=false",
        "oracle": "fairness:protected=sex",
        "constraints": ["columns:count=2"],
        "steps": 10,
    }


def _held_out_frames(road: DataSet) -> Path:
    """As a file, so that the run can be resumed."""
    path, archive = cache.folder() / f"held-out-frames.{road.digest}.zip", io.BytesIO()
    if not path.exists():
        with zipfile.ZipFile(archive, "w") as files:
            for index in road.held_out[::FRAMES_APART].tolist():
                with files.open(f"{road.names[index]}.png", "w") as file:
                    Image.fromarray(road.inputs[index].permute(1, 2, 0).numpy()).save(file, "PNG")
        cache.write(path, archive.getvalue())
    return path


DEMOS = {
    "mnist": Demo(
        mnist,
        "Searching around MNIST digits for inputs that split LeNet-1, -4 and -5, by changing\n"
        "the light, covering one patch, and blacking out specks.\n",
    ),
    "imagenet": Demo(
        imagenet,
        "Searching around photos for inputs that split ResNet-50, ResNet-18 and ViT. The first\n"
        "time, 500 MB of weights come from Hugging Face. Without a GPU this takes minutes.\n",
    ),
    "driving": Demo(
        driving, "Searching around held-out frames for inputs on which three models steer apart.\n"
    ),
    "pdf": Demo(
        pdf, "Searching around the features of malicious PDFs for rows that split 3 detectors.\n"
    ),
    "drebin": Demo(
        drebin, "Searching for additions to the manifests of apps that split three detectors.\n"
    ),
    "fairness": Demo(
        fairness,
        "Searching around census rows for pairs that differ only in sex, yet are judged apart.\n",
    ),
}
