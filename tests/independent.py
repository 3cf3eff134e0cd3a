"""Check exported findings with code that shares nothing with dxkit, not even torch."""

import csv
import gzip

import h5py
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image


def read_digits(path):
    with gzip.open(path) as file:
        return np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28)


def read_labels(path):
    with gzip.open(path) as file:
        return np.frombuffer(file.read(), np.uint8, offset=8)


def keras_layers(path):
    """Each layer's kernel and bias, as Keras lays them out."""
    with h5py.File(path) as file:
        names = [name.decode() for name in file.attrs["layer_names"]]
        groups = [file[name][name] for name in names if name in file[name]]
        return [(group["kernel:0"][()], group["bias:0"][()]) for group in groups]


def lenet_layers(layers, digits, dtype=np.float64):
    """Every layer's output, channels last, up to the logits."""
    x, outputs = digits[..., None].astype(dtype) / 255, []
    for kernel, bias in layers[:2]:
        windows = sliding_window_view(np.pad(x, [(0, 0), (2, 2), (2, 2), (0, 0)]), (5, 5), (1, 2))
        x = np.maximum(np.tensordot(windows, kernel, ([4, 5, 3], [0, 1, 2])) + bias, 0)
        count, side, _, channels = x.shape
        outputs += [x, x.reshape(count, side // 2, 2, side // 2, 2, channels).max((2, 4))]
        x = outputs[-1]
    x = x.reshape(len(x), -1)
    for kernel, bias in layers[2:-1]:
        x = np.maximum(x @ kernel + bias, 0)
        outputs.append(x)
    return [*outputs, x @ layers[-1][0] + layers[-1][1]]


def classify(layers, digits, batch=200, dtype=np.float64):
    pieces = (digits[start : start + batch] for start in range(0, len(digits), batch))
    return np.concatenate([lenet_layers(layers, piece, dtype)[-1].argmax(1) for piece in pieces])


def splits(networks, digits, **how):
    classes = np.stack([classify(layers, digits, **how) for layers in networks])
    return (classes != classes[0]).any(0)


def within(spec, seed, image):
    """For `[height, width]` or `[height, width, channels]`, from the pixels alone."""
    name, _, rest = spec.partition(":")
    limit = {key: int(value) for key, value in (pair.split("=") for pair in rest.split(","))}
    seed, image = np.atleast_3d(seed).astype(int), np.atleast_3d(image).astype(int)
    changed = [tuple(point) for point in np.argwhere((seed != image).any(2))]
    if name == "linf":
        return np.abs(image - seed).max() <= limit["eps"]
    if name == "light":
        shifts = range(-limit["max"], limit["max"] + 1)
        return any(np.array_equal(np.clip(seed + shift, 0, 255), image) for shift in shifts)
    if name == "occlusion":
        return _coverable(changed, limit["size"], 1)
    assert name == "blackout"
    return (image <= seed).all() and _coverable(changed, limit["size"], limit["count"])


def _coverable(points, size, count):
    """Exact: some square has the topmost point in its top row, so try each such square."""
    if not points or len(points) > count * size**2:
        return not points
    top, column = points[0]
    return any(
        _coverable(
            [(y, x) for y, x in points if not (y < top + size and left <= x < left + size)],
            size,
            count - 1,
        )
        for left in range(column - size + 1, column + 1)
    )


def read_export(folder):
    """The rows of findings.csv, and the PNG that each names."""
    with (folder / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return rows, np.stack([np.asarray(Image.open(folder / row["file"])) for row in rows])


def count_real(folder, networks, seeds):
    """Findings that split the models alone and in batches, from an agreed seed, within limits."""
    rows, images = read_export(folder)
    origins = seeds[[int(row["seed_index"]) for row in rows]]
    real = splits(networks, images) & ~splits(networks, origins)
    real &= splits(networks, images, batch=1, dtype=np.float32)
    real &= splits(networks, images, batch=97, dtype=np.float32)
    triples = zip(rows, origins, images, strict=True)
    real &= np.array([within(row["constraint"], seed, image) for row, seed, image in triples])
    return int(real.sum())
