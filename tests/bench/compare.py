"""The pairs with known verdicts, by dxkit and by Polygraphy: `python -m tests.bench.compare`.

It exits with 1 if dxkit gets one wrong.
"""

import contextlib
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import click
import numpy as np
import torch
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.common import TensorMetadata
from polygraphy.comparator import Comparator, DataLoader, IterationResult, RunResults
from polygraphy.logger import G_LOGGER

import dxkit
from tests.pairs.broken import BROKEN
from tests.pairs.reported import REPORTED
from tests.pairs.sound import SOUND


def real_inputs(seeds):
    """As the models take them, with nothing of dxkit's in between."""
    array = np.asarray(seeds)
    if array.dtype == np.uint8:
        return (array[:, None] if array.ndim == 3 else array).astype("f4") / 255
    return array.astype("f4")


def reference(model, inputs):
    model = model.function if isinstance(model, dxkit.Model) else model
    if not isinstance(model, torch.nn.Module):
        if hasattr(model, "predict_proba"):
            return [model.predict_proba(inputs)]
        return [model.predict(inputs)[:, None]]
    with torch.no_grad():
        outputs = model.eval()(torch.tensor(inputs))
    return [one.numpy() for one in (outputs if isinstance(outputs, tuple) else [outputs])]


def scores(outputs):
    """Without the labels of scikit-learn's files, and with their dicts as arrays."""
    arrays = [
        np.array([[*row.values()] for row in one]) if isinstance(one, list) else one
        for one in outputs.values()
    ]
    return [one for one in arrays if one.dtype.kind == "f"]


def polygraphy_passes(made, own_input):
    """Its comparison at its defaults: on its own random input, or on the pair's seeds."""
    inputs, sides = real_inputs(made.seeds), {"old": [], "new": []}
    with OnnxrtRunner(SessionFromOnnx(made.new)) as runner:
        ((name, declared),) = runner.get_input_metadata().items()
        batches = np.split(inputs, len(inputs)) if declared.shape[0] == 1 else [inputs]
        if own_input:
            shape = TensorMetadata().add(name, np.float32, (1, *inputs.shape[1:]))
            batches = [np.asarray(one[name]) for one in DataLoader(input_metadata=shape)]
        for batch in batches:
            names = [one.name for one in runner.sess.get_outputs()]
            given = dict(zip(names, runner.sess.run(None, {name: batch}), strict=True))
            for side, outputs in ("old", reference(made.old, batch)), ("new", scores(given)):
                numbered = {str(at): np.ascontiguousarray(one) for at, one in enumerate(outputs)}
                sides[side].append(IterationResult(numbered, runner_name=side))
    results = RunResults(list(sides.items()))
    return bool(Comparator.compare_accuracy(results))


@click.command()
@click.option("--data", envvar="DXKIT_DATA", required=True, type=click.Path(path_type=Path))
def main(data):
    warnings.simplefilter("ignore")
    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    data, right, asked = data.resolve(), Counter(), Counter()
    for pair in (*SOUND, *BROKEN, *REPORTED):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            made = pair.made(data)
            found = pair.compared(made)
            marks = {"dxkit": pair.is_right(found)}
            if isinstance(made.new, str) and made.new.endswith(".onnx"):
                marks["dxkit, ONNX copies"] = marks["dxkit"]
                for title, own in ("its own input", True), ("the seeds", False):
                    marks[f"Polygraphy, {title}"] = polygraphy_passes(made, own) == pair.sound
        wrong = "; ".join(title for title, mark in marks.items() if not mark)
        layer = found.first_layer.old if found.first_layer else ""
        print(
            f"{pair.name:<56}{found.verdict:<11}{layer:<15}{wrong and 'wrong: '}{wrong}", flush=True
        )
        group = "sound" if pair.sound else "broken"
        asked.update((title, group) for title in marks)
        right.update((title, group) for title, mark in marks.items() if mark)
    for title in dict.fromkeys(title for title, _ in asked):
        each = (f"{right[title, one]} of {asked[title, one]} {one}" for one in ("sound", "broken"))
        print(f"{title:<28}{', '.join(each)}")
    sys.exit(any(right[key] < asked[key] for key in asked if key[0] == "dxkit"))


if __name__ == "__main__":
    main()
