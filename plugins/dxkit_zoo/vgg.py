"""VGG-16 and VGG-19 (Simonyan and Zisserman, 2015), with torchvision's names for the weights."""

import torch
from torch import Tensor, nn

# How many convolutions each of the five blocks has.
DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
CHANNELS = (64, 128, 256, 512, 512)
POOLED_SIDE = 7


class VGG(nn.Module):
    """Photos in [0, 1] to 1,000 logits.

    `caffe`: the original weights, which Keras carries, take BGR from 0 to 255, less a mean.
    """

    def __init__(self, name: str, caffe: bool = False) -> None:
        super().__init__()
        self.caffe, self.features, size = caffe, nn.Sequential(), 3
        for depth, channels in zip(DEPTHS[name], CHANNELS, strict=True):
            for _ in range(depth):
                self.features.extend([nn.Conv2d(size, channels, 3, padding=1), nn.ReLU()])
                size = channels
            self.features.append(nn.MaxPool2d(2))
        self.classifier = nn.Sequential(
            *(nn.Linear(size * POOLED_SIDE**2, 4096), nn.ReLU(), nn.Dropout()),
            *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()),
            nn.Linear(4096, 1000),
        )

    def forward(self, photos: Tensor) -> Tensor:
        def per_channel(*values: float) -> Tensor:
            return torch.tensor(values, device=photos.device)[:, None, None]

        if self.caffe:
            photos = 255 * photos.flip(1) - per_channel(103.939, 116.779, 123.68)
        else:
            photos = (photos - per_channel(0.485, 0.456, 0.406)) / per_channel(0.229, 0.224, 0.225)
        maps = self.features(photos)
        if maps.shape[2:] != (POOLED_SIDE, POOLED_SIDE):
            maps = nn.functional.adaptive_avg_pool2d(maps, POOLED_SIDE)
        return self.classifier(maps.flatten(1))
