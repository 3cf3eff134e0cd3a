"""DETR on the COCO photos: `python -m tests.bench.detection [COUNT [FOLDER]]`.

It needs DXKIT_DATA, and downloads DETR. Findings are checked by transformers' own processor.
"""

import os
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

import dxkit
from dxkit_loaders.hugging_face import load_hugging_face

DETR, CONFIDENT = "facebook/detr-resnet-50", 0.7


def detected(network, processor, pixels):
    image = Image.fromarray(np.asarray(pixels))
    with torch.no_grad():
        outputs = network(**processor(image, return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, 0.5, [image.size[::-1]])
    return list(zip(*(found[key].tolist() for key in ("boxes", "labels", "scores")), strict=True))


def iou(a, b):
    shared = np.prod([max(min(a[n + 2], b[n + 2]) - max(a[n], b[n]), 0) for n in (0, 1)])
    return shared / (sum((c[2] - c[0]) * (c[3] - c[1]) for c in (a, b)) - shared)


def loses_one(before, after):
    return any(
        score >= CONFIDENT
        and not any(label == now and iou(box, there) >= 0.5 for there, now, _ in after)
        for box, label, score in before
    )


def main(count=16, folder=None):
    model = load_hugging_face(DETR)
    with tempfile.TemporaryDirectory() as scratch:
        run = dxkit.run(
            model,
            Path(os.environ["DXKIT_DATA"]) / "coco/photos",
            domain="image:size=480x640",
            # By default a box of 0.65 will do, and the search stops at the first that it loses.
            oracle=f"boxes:faults=lost+relabelled,band={CONFIDENT - 0.5:.2f}",
            constraints="linf:eps=4",
            limit=int(count),
            out=folder or Path(scratch) / "run",
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(run, flush=True)
        own = model.function.network, transformers.AutoImageProcessor.from_pretrained(DETR)
        held = sum(loses_one(detected(*own, one.seed), detected(*own, one.input)) for one in run)
        steps = sum(one.steps for one in run) / len(run)
    print(f"{held} of {count} lose a confident detection, in {steps:.1f} steps; {peak:.1f} GiB")
    return held >= 15 / 16 * int(count) and peak < 6


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
