"""Small detectors and segmenters, for pictures of squares whose colour is their class."""

from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn.functional import avg_pool2d, cross_entropy

HEIGHT, WIDTH, CELL = 32, 48, 16
NAMES = ["red", "green", "blue"]


def scenes(count, seed=0):
    """Images as uint8, and each pixel's class: 0 for none, then red, green and blue."""
    random = np.random.default_rng(seed)
    images = random.integers(100, 125, (count, HEIGHT, WIDTH, 3))
    masks = np.zeros((count, HEIGHT, WIDTH), np.int64)
    for image, mask in zip(images, masks, strict=True):
        for cell in random.choice(6, 2, replace=False):
            top, left, colour = cell // 3 * CELL + 2, cell % 3 * CELL + 2, random.integers(3)
            image[top : top + 12, left : left + 12, colour] += 30
            mask[top : top + 12, left : left + 12] = colour + 1
    return images.astype(np.uint8), masks


def as_tensor(images):
    return torch.from_numpy(np.array(images)).permute(0, 3, 1, 2) / 255


class Cells(nn.Module):
    """A box in each of six cells, scored by how far one colour leads. It returns that `form`."""

    def __init__(self, form="torchvision", gain=150.0, backwards=False):
        super().__init__()
        self.form, self.backwards = form, backwards
        self.colours = nn.Conv2d(3, 3, 1)
        self.colours.weight.data = gain * (1.5 * torch.eye(3) - 0.5)[..., None, None]
        self.colours.bias.data.fill_(-gain / 30)
        centres = torch.tensor([[8.0 + 16 * (n % 3), 8.0 + 16 * (n // 3)] for n in range(6)])
        self.register_buffer("boxes", torch.cat([centres, torch.full((6, 2), 12.0)], 1))

    def forward(self, images):
        logits = avg_pool2d(self.colours(images), CELL).flatten(2).transpose(1, 2)
        boxes = self.boxes.expand(logits.shape[0], 6, 4)
        if self.backwards:
            logits, boxes = logits.flip(1), boxes.flip(1)
        if self.form == "yolov8":
            return torch.cat([boxes, logits.sigmoid()], 2).transpose(1, 2)
        if self.form == "transformers":
            nothing = torch.zeros_like(logits[..., :1])
            sides = boxes.new_tensor([WIDTH, HEIGHT] * 2)
            return {"logits": torch.cat([logits, nothing], 2), "pred_boxes": boxes / sides}
        scores, labels = logits.sigmoid().max(2)
        corners = torch.cat([boxes[..., :2] - 6, boxes[..., :2] + 6], 2)
        return [
            {"boxes": box[kept], "labels": label[kept], "scores": score[kept]}
            for box, label, score, kept in zip(corners, labels, scores, scores > 1e-3, strict=True)
        ]


@cache
def segmenter(seed):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        net = nn.Sequential(
            nn.BatchNorm2d(3),
            nn.Conv2d(3, 8, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(8, 4, 3, padding=1),
        )
    images, masks = scenes(16, seed)
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        cross_entropy(net(as_tensor(images)), torch.from_numpy(masks)).backward()
        optimiser.step()
    return net.eval()
