"""The paper's five domains, fairness and text. Each demo is the arguments of one `dxkit.run`."""

import importlib.util
import io
import logging
import zipfile
from pathlib import Path
from typing import Any

from PIL import Image

import dxkit
from dxkit_zoo import ADULT_SCHEMA, DIGITS, cache, mlp
from dxkit_zoo.data_sets import CATEGORIES, DataSet, adult_files
from dxkit_zoo.recipes import RECIPES
from dxkit_zoo.sources import find_data

log = logging.getLogger("dxkit.demo")

# Neighbouring frames are near copies.
FRAMES_APART = 4


def demo_settings(name: str, data: Path | None = None) -> dict[str, Any]:
    """What `dxkit demo NAME --data DATA` gives `dxkit.run`. Models that are lacking are trained."""
    every = (mnist, imagenet, driving, pdf, drebin, fairness, text)
    demos = {one.__name__: one for one in every}
    if name not in demos:
        raise dxkit.InputError(f"There is no demo named {name}. Choose from: {', '.join(demos)}.")
    return demos[name](data)


def mnist(data: Path | None) -> dict[str, Any]:
    return {
        "models": ["zoo:lenet1", "zoo:lenet4", "zoo:lenet5"],
        "seeds": DIGITS,
        "domain": "image",
        "constraints": ["light:max=51", "occlusion:size=6", "blackout:size=2,count=6"],
    }


def imagenet(data: Path | None) -> dict[str, Any]:
    photos = find_data("imagenet", data)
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
    malicious = find_data("pdf", data)
    authors = {name: malicious.with_name(f"mlp{name[-1]}.h5") for name in mlp.PDF}
    if all(map(Path.exists, authors.values())) and importlib.util.find_spec("h5py"):
        log.info("Using the DeepXplore authors' weights.")
        models = [f"zoo:{name},weights={weights}" for name, weights in authors.items()]
    else:
        models = RECIPES["pdf"].trained(RECIPES["pdf"].read(data), progress=True)
    return {"models": models, "seeds": malicious, "limit": 2000, "domain": "pdf"}


def drebin(data: Path | None) -> dict[str, Any]:
    table = find_data("android", data)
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


def text(data: Path | None) -> dict[str, Any]:
    return {
        "models": ["hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english,name=distilbert"],
        "seeds": DIGITS.with_name("reviews.txt"),
        "domain": "text",
        "oracle": "changed",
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
