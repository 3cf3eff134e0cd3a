"""Make changed copies of a model, the way that users do."""

import contextlib
import io
import logging
import os
import warnings

import torch
from torch import nn

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@contextlib.contextmanager
def quietly():
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def to_onnx(module, example, path, any_batch=True, **options):
    axes = {"image": {0: "batch"}} if any_batch else None
    options = {"dynamo": False, "dynamic_axes": axes, "input_names": ["image"]} | options
    with quietly():
        torch.onnx.export(module.eval(), (example,), str(path), **options)
    return str(path)


def to_int8_onnx(source, path, calibration=None, **settings):
    """Static if there are inputs to calibrate on, else dynamic. `settings` are for static."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(batches, None)

    with quietly():
        if calibration is None:
            quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
        else:
            batches = ({"image": batch.numpy()} for batch in calibration.split(16))
            quantization.quantize_static(source, path, Reader(), **settings)
    return str(path)


class Residual(nn.Module):
    """A small colour classifier with two norm layers."""

    def __init__(self, eps: float = 1e-5):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.block = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8, eps))
        self.merged = nn.ReLU()
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(8 * 14 * 14, 32), nn.ReLU(), nn.Linear(32, 10)
        )

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.merged(x + self.block(x)))


def in_colour(digits):
    """Orange on black, as `[digits, 3, 28, 28]` uint8."""
    return (torch.tensor(digits)[:, None] * torch.tensor([1, 0.6, 0.1])[:, None, None]).byte()


def trained(network, inputs, labels, epochs=3, loss=nn.functional.cross_entropy, rate=0.003):
    optimiser = torch.optim.Adam(network.parameters(), rate)
    for rows in torch.arange(len(inputs)).repeat(epochs).split(50):
        optimiser.zero_grad()
        loss(network(inputs[rows]), labels[rows]).backward()
        optimiser.step()
    return network.eval().requires_grad_(False)
