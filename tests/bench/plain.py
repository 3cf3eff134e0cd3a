"""The same jobs without dxkit, each a process of its own: `python plain.py JOB ARGUMENT...`.

Each imports only what it needs. A floor imports, loads, and makes the passes that no tool can skip.
"""

import sys
from pathlib import Path


def polygraphy(old, new, seeds):
    import numpy as np
    from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
    from polygraphy.comparator import Comparator

    images = np.load(seeds).transpose(0, 3, 1, 2).astype("f4") / 255
    batches = [{"input": np.ascontiguousarray(one)} for one in np.array_split(images, 8)]
    runners = [OnnxrtRunner(SessionFromOnnx(one), name=one) for one in (old, new)]
    Comparator.compare_accuracy(Comparator.run(runners, data_loader=batches))


def compare_floor(old, new, seeds):
    import numpy as np
    import onnxruntime
    import torch  # noqa: F401 - dxkit's searches need it.

    images = np.load(seeds).transpose(0, 3, 1, 2).astype("f4") / 255
    for session in map(onnxruntime.InferenceSession, (old, new)):
        for batch in np.array_split(images, 8):
            session.run(None, {"input": batch})


def _photos(repository, folder):
    """The network for pixels from 0 to 1, and batches of those."""
    import torch
    import transformers
    from PIL import Image

    network = transformers.AutoModelForImageClassification.from_pretrained(repository).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(repository)
    images = [Image.open(one).convert("RGB") for one in sorted(Path(folder).iterdir())]
    pixels = processor(images, do_normalize=False, return_tensors="pt").pixel_values
    mean, std = (
        torch.tensor(one)[:, None, None] for one in (processor.image_mean, processor.image_std)
    )

    class Normalised(torch.nn.Module):
        def forward(self, batch):
            return network((batch - mean) / std).logits

    network.requires_grad_(False)
    return Normalised().eval(), ((pixels * 255).round() / 255).split(8)


def photos_floor(repository, folder, passes=1):
    network, batches = _photos(repository, folder)
    for batch in batches * int(passes):
        network(batch)


def digits_floor(models, passes=1):
    import numpy as np
    import torch

    from dxkit_zoo import load

    digits = torch.tensor(np.load("digits.npz")["digits"])[:, None] / 255
    for network in (load(name).module.requires_grad_(False) for name in models.split("+")):
        for batch in digits.split(256) * int(passes):
            network(batch)


def reading_floor():
    import torch  # noqa: F401 - Stored outputs are read as tensors.


def foolbox_pgd(repository, folder):
    import foolbox

    (network, batches), found = _photos(repository, folder), 0
    model = foolbox.PyTorchModel(network, bounds=(0, 1), device="cpu")
    for batch in batches:
        classes = network(batch).argmax(1)
        attack = foolbox.attacks.LinfPGD(steps=5, rel_stepsize=0.5)
        made = attack(model, batch, classes, epsilons=1 / 255)[1]
        found += int((network((made * 255).round() / 255).argmax(1) != classes).sum())
    print(f'{{"findings": {found}}}')


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
