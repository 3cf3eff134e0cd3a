from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

import dxkit
from dxkit.protocols import Domain
from dxkit_detection.detections import corners, padded
from dxkit_detection.heads import Head

NAME = "detected_boxes"
_KEYS = ("boxes", "scores", "labels")


class Detections:
    """Puts what a detector returns in one form, of 100 boxes, each with a score and a class.

    It knows torchvision's dict of boxes, labels and scores for each image, and transformers' logits
    and pred_boxes. For a raw head, state the model's option output_layout.
    """

    def function(self, given: object) -> None:
        return None

    def adapt(self, model: dxkit.Model, domain: Domain, sample: Tensor) -> dxkit.Model:
        return model

    def convert(self, returned: Any, model: dxkit.Model, batch: Tensor) -> dict[str, Tensor] | None:
        # Any other key asks for a part of what the model itself returns.
        if batch.ndim != 4 or model.output_key not in (None, "all", NAME, (NAME,)):
            return None
        height, width = batch.shape[1:3] if model.channels_last else batch.shape[2:]
        sides = (width, height, width, height)
        if _has(returned, "logits", "pred_boxes"):
            found = _from_queries(returned, sigmoid=model.output_layout == "sigmoid")
        elif model.output_layout is not None:
            raw = torch.as_tensor(_raw_head(returned))
            found = Head(model.output_layout, model.name).detections(raw, raw.new_tensor(sides))
        elif isinstance(returned, list | tuple) and returned and _has(returned[0], *_KEYS):
            found = torch.stack([_from_lists([one[k] for k in _KEYS], sides) for one in returned])
        elif _has(returned, *_KEYS):
            columns = [torch.as_tensor(returned[key]) for key in _KEYS]
            # An export of one of torchvision's takes one image, and has no axis for the batch.
            images = zip(*columns, strict=True) if columns[0].ndim == 3 else [columns]
            found = torch.stack([_from_lists(one, sides) for one in images])
        else:
            return None
        return {NAME: found}


def _has(returned: Any, *keys: str) -> bool:
    return isinstance(returned, Mapping) and all(key in returned for key in keys)


def _from_lists(columns: Sequence[Any], sides: tuple[int, ...]) -> Tensor:
    boxes, scores, labels = map(torch.as_tensor, columns)
    return padded(boxes.reshape(-1, 4) / torch.tensor(sides, device=boxes.device), scores, labels)


def _from_queries(returned: Mapping[str, Any], sigmoid: bool) -> Tensor:
    """DETR's last class is "no object". Its successors score each class by a sigmoid."""
    logits, boxes = (torch.as_tensor(returned[key]).float() for key in ("logits", "pred_boxes"))
    scores, labels = (logits.sigmoid() if sigmoid else logits.softmax(2)[..., :-1]).max(2)
    return torch.stack(list(map(padded, corners(boxes, "cxcywh"), scores, labels)))


def _raw_head(returned: Any) -> Any:
    """The first of its outputs."""
    if isinstance(returned, Mapping):
        return next(iter(returned.values()))
    return returned[0] if isinstance(returned, list | tuple) else returned
