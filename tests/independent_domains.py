"""The rules of the PDF, Drebin and driving domains, in code that shares nothing with dxkit."""

import csv
import gzip
import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

from tests.independent import keras_layers

TEXTS = "author|keywords|subject|title|creator|producer"
GROWS = re.compile(
    r"size|count_((acroform|action|font|javascript|js|objstm|page)(_obs)?|endobj|endstream|eof|obj"
    r"|box_(a4|legal|letter|other|overlap)|image_x?(large|small)|image_med|startxref|stream"
    r"|trailer|xref)"
)
FREE = re.compile(rf"({TEXTS})_(dot|lc|num|oth|uc)|(create|mod)date_t[sz]|version")
TOTAL = re.compile(
    rf"({TEXTS})_len|delta_t[sz]|count_image_total|count_stream_diff|box_nonother_types"
)


def read_csv(path):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def dense_layers(path):
    """Kernels as `[inputs, outputs]`, with biases."""
    if path.suffix == ".h5":
        return keras_layers(path)
    weights = load_file(path)
    names = [key[:-7] for key in sorted(weights) if key.endswith("weight")]
    names = [name for name in names if not name.startswith("conv")]
    return [(weights[f"{name}.weight"].T, weights[f"{name}.bias"]) for name in names]


def forward(layers, rows):
    for kernel, bias in layers[:-1]:
        rows = np.maximum(rows @ kernel + bias, 0)
    return rows @ layers[-1][0] + layers[-1][1]


def classes(networks, rows):
    """`[models, rows]`."""
    return np.stack([forward(layers, rows).argmax(1) for layers in networks])


class Pdfs:
    """All the rows of a folder, and the authors' three models."""

    def __init__(self, folder):
        table = [row for path in sorted(folder.glob("*.csv.gz")) for row in read_csv(path)]
        self.names = list(table[0])[2:]
        self.rows, self.malicious = self.numbers(table), [row["class"] == "TRUE" for row in table]
        self.networks = [dense_layers(folder / f"mlp{number}.h5") for number in (1, 2, 3)]

    def numbers(self, table):
        truth = {"TRUE": 1, "FALSE": 0}
        return np.array([[float(truth.get(r[n], r[n])) for n in self.names] for r in table])

    def classes(self, rows):
        std = self.rows.std(0)
        return classes(self.networks, (rows - self.rows.mean(0)) / np.where(std > 0, std, 1))

    def keeps_rules(self, seed, row, consistent):
        for name, old, new in zip(self.names, seed, row, strict=True):
            if old == new or (consistent and TOTAL.fullmatch(name)):
                continue
            allowed = FREE.fullmatch(name) or (GROWS.fullmatch(name) and new > old)
            if not allowed or new != int(new) or (new < 0 and not name.endswith("_tz")):
                return False
        return not consistent or _adds_up(dict(zip(self.names, row, strict=True)))


def _adds_up(row):
    def total(stem, parts):
        return sum(row[f"{stem}_{part}"] for part in parts.split())

    return (
        all(row[f"{one}_len"] == total(one, "lc num oth uc") for one in TEXTS.split("|"))
        and all(row[f"{one}_dot"] <= row[f"{one}_oth"] for one in TEXTS.split("|"))
        and row["delta_ts"] == row["createdate_ts"] - row["moddate_ts"]
        and row["delta_tz"] == row["createdate_tz"] - row["moddate_tz"]
        and row["count_image_total"] == total("count_image", "xsmall small med large xlarge")
        and row["count_stream_diff"] == row["count_stream"] - row["count_endstream"]
        and not (row["box_other_only"] and row["box_nonother_types"])
        and row["box_nonother_types"] == total("count_box", "a4 legal letter overlap")
    )


def read_apps(folder):
    """Drebin-215 with NaN for each ?, and which features belong to the manifest."""
    table = read_csv(folder / "drebin215.csv.gz")
    with (folder / "features_categories.csv").open() as file:
        kinds = dict(csv.reader(file))
    names = list(table[0])[:-1]
    rows = np.array([[float(row[name].replace("?", "nan")) for name in names] for row in table])
    return rows, np.array([kinds[name] in ("Manifest Permission", "Intent") for name in names])


def only_adds(seeds, rows, manifest):
    return ((rows == seeds) | ((seeds == 0) & (rows == 1) & manifest)).all(1)


def angles(path, frames):
    """A Dave network's, for uint8 `[frames, 100, 100, 3]`."""
    weights, x = load_file(path), frames.astype(np.float32) / 255 * 2 - 1
    pools = "conv4.weight" not in weights
    for name in sorted(key[:-7] for key in weights if re.fullmatch(r"conv\d.weight", key)):
        kernel = weights[f"{name}.weight"]
        stride = 2 if kernel.shape[2] == 5 else 1
        windows = sliding_window_view(x, kernel.shape[2:], (1, 2))[:, ::stride, ::stride]
        x = np.maximum(
            np.tensordot(windows, kernel, ([3, 4, 5], [1, 2, 3])) + weights[f"{name}.bias"], 0
        )
        if pools:
            x = sliding_window_view(x, (2, 2), (1, 2))[:, ::2, ::2].max((4, 5))
    return (
        2
        * np.arctan(forward(dense_layers(path), x.transpose(0, 3, 1, 2).reshape(len(x), -1)))[:, 0]
    )


def steer_apart(paths, frames):
    pieces = np.array_split(frames, -(-len(frames) // 32))
    found = np.stack([np.concatenate([angles(path, one) for one in pieces]) for path in paths])
    return (np.ptp(found, axis=0) > 0.2) & (found.max(0) > 0) & (found.min(0) < 0)
