"""The models of the stored runs beside this file. Their weights are formulas, and never vary."""

import torch


def _weights(rows, columns, turn):
    places = torch.arange(1.0, rows * columns + 1).double()
    return torch.sin(places**2 + turn * places).view(rows, -1).float()


def dense(features: int, turn: float, scale: float = 1.0):
    first, second = _weights(features, 12, 0), _weights(12, 3, turn)
    return lambda batch: torch.tanh((batch.flatten(1) * scale - 0.5) @ first / 2) @ second
