"""Outputs as they are stored: whole, or as a summary if they are large, such as masks."""

from collections.abc import Mapping, Set

import numpy as np
import torch

from dxkit.protocols.case import Outputs

# Of a model with more outputs than this, only the largest few are stored, and the least and mean.
MOST_WHOLE, LARGEST = 4096, 32


def packed(outputs: Outputs) -> list[bytes]:
    """For each row, every model's, end to end, in little-endian words of 32 bits."""
    words = np.concatenate([_words(output) for output in outputs.values()], 1)
    data, size = words.tobytes(), words[0].nbytes
    return [data[start : start + size] for start in range(0, len(data), size)]


def unpacked(
    data: bytes, widths: Mapping[str, int], scores: Set[str]
) -> tuple[dict[str, np.ndarray], dict[str, dict[str, float]]]:
    """The outputs, and the summaries of those that are not whole.

    What was not stored is NaN; or among `scores`, minus infinity, so that the best stay the best.
    """
    words, outputs, summaries = np.frombuffer(data, "<f4"), {}, {}
    all_whole = len(words) == sum(widths.values())  # As format 1 has them, however large.
    for name, width in widths.items():
        if all_whole or width <= MOST_WHOLE:
            outputs[name], words = words[:width].copy(), words[width:]
            continue
        values, places, (least, mean), words = np.split(
            words, [LARGEST, 2 * LARGEST, 2 * LARGEST + 2]
        )
        outputs[name] = np.full(width, -np.inf if name in scores else np.nan, np.float32)
        outputs[name][places.view("<u4")] = values
        summaries[name] = {"least": float(least), "mean": float(mean), "greatest": float(values[0])}
    return outputs, summaries


def _words(output: torch.Tensor) -> np.ndarray:
    if output.shape[1] <= MOST_WHOLE:
        return output.numpy().astype("<f4").view("<u4")
    values, places = output.topk(LARGEST)
    summary = torch.stack([output.amin(1), output.mean(1)], 1)
    return np.concatenate([_words(values), places.numpy().astype("<u4"), _words(summary)], 1)
