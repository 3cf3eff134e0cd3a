"""The labelled data that the recipes train on, each with a part held out."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

import dxkit
from dxkit import tools
from dxkit_drebin import Apps
from dxkit_image import Images
from dxkit_tabular import Table
from dxkit_zoo import ADULT_SCHEMA
from dxkit_zoo.dave import SIDE
from dxkit_zoo.sources import find_data

# Neighbouring frames are near copies, so whole stretches of road are held out, with a gap.
STRETCH, GAP = 200, 20
CATEGORIES = "features_categories.csv"
_CLASSES = {"false": 0, "true": 1, "b": 0, "s": 1, "0": 0, "1": 1}


@dataclass(frozen=True)
class DataSet:
    """`training` and `held_out` are indices."""

    inputs: Tensor
    targets: Tensor
    names: Sequence[str]
    training: Tensor
    held_out: Tensor

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for values in (self.inputs, self.targets):
            digest.update(values.contiguous().numpy().data)
        return digest.hexdigest()[:12]


def driving(data: Path | None) -> DataSet:
    """Frames as uint8, in the order of the drive, with the driver's angles."""
    table = find_data("driving", data)
    rules = {"columns": {"frame_id": "id", "steering_angle": "any", "*": "id"}}
    angles = {row["frame_id"]: row["steering_angle"] for row in Table(rules).load(table)}
    source = table.with_name("frames-100x100.zip")
    source = source if source.exists() else table.with_name("frames")
    if not source.exists():
        raise dxkit.InputError(f"{table} has no frames-100x100.zip or folder frames beside it.")
    pictures: Sequence[object] = Images(channels=3).load(source)
    places = {Path(name).stem: at for at, name in enumerate(getattr(pictures, "names", ()))}
    names = sorted(places.keys() & angles.keys(), key=lambda name: (len(name), name))
    frames = [_squeezed(pictures[places[name]]) for name in names]

    held = torch.arange(len(names)) // STRETCH % 5 == 2
    if not held.any():
        raise dxkit.InputError(
            f"{table} gives angles for {len(names)} of the frames in {source}, too few to hold "
            f"out a stretch of road. Give at least {3 * STRETCH}."
        )
    near = torch.nn.functional.max_pool1d(held[None].float(), 2 * GAP + 1, 1, GAP)[0] > 0
    targets = torch.tensor([[float(angles[name])] for name in names])
    return DataSet(torch.stack(frames), targets, names, _indices(~near), _indices(held))


def pdf(data: Path | None) -> DataSet:
    folder, domain = find_data("pdf", data).parent, tools.make("domain", "pdf")
    rows = domain.load(folder)
    return _split(folder, domain.to_tensor(rows), rows.labels, rows.names)


def drebin(data: Path | None) -> DataSet:
    table = find_data("android", data)
    domain = Apps(categories=table.with_name(CATEGORIES))
    apps = domain.load(table)
    return _split(table, domain.to_tensor(apps), apps.labels, apps.names)


def adult(data: Path | None) -> DataSet:
    """The published test file is the part held out."""
    domain = Table(ADULT_SCHEMA, header=False)
    training, test = (domain.load(file) for file in adult_files(data))
    inputs = torch.cat([domain.to_tensor(rows) for rows in (training, test)])
    targets = torch.tensor([label.startswith(">") for label in (*training.labels, *test.labels)])
    parts = torch.arange(len(inputs)).split([len(training), len(test)])
    return DataSet(inputs, targets.long(), [*training.names, *test.names], *parts)


def adult_files(data: Path | None) -> tuple[Path, Path]:
    training = find_data("adult", data)
    if not (tests := sorted(training.parent.glob("adult.test*"))):
        raise dxkit.InputError(f"{training} has no adult.test beside it. Put that there.")
    return training, tests[-1]


def _split(source: Path, inputs: Tensor, labels: Sequence[str], names: Sequence[str]) -> DataSet:
    """A fifth is held out. Repeats are dropped first, so that no held-out row is trained on."""
    classes: Mapping[str, int | None] = {one: _CLASSES.get(one.lower()) for one in set(labels)}
    if set(classes.values()) != {0, 1}:
        raise dxkit.InputError(
            f"{source} needs a column named class, with both TRUE and FALSE, or S and B, in it."
        )
    distinct = np.sort(np.unique(inputs.numpy(), axis=0, return_index=True)[1])
    order = torch.from_numpy(np.random.RandomState(0).permutation(distinct))
    targets, cut = torch.tensor([classes[one] for one in labels]), len(order) // 5
    return DataSet(inputs, targets, names, order[cut:], order[:cut].sort().values)


def _squeezed(picture: object) -> Tensor:
    frame = Image.fromarray(np.asarray(picture)).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(frame)).permute(2, 0, 1)


def _indices(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]
