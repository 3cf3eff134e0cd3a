"""A second device, for machines that have none.

Its tensors compute on the CPU, but refuse to mix with the CPU's as a GPU's do. So it shows where
data lives and how often it comes back. It says nothing of a real GPU's speed or rounding.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
aten = torch.ops.aten
_MAY_MIX = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten.copy_.default)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        made = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, strides=held.stride(), dtype=held.dtype, device=DEVICE
        )
        made.held = held
        return made

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise RuntimeError("used outside OtherDevice")

    def tolist(self):
        return self.cpu().tolist()


class OtherDevice(TorchDispatchMode):
    """`fetched` lists the number of values in each copy to the CPU, and `sent` in each from it."""

    def __init__(self):
        super().__init__()
        self.fetched, self.sent = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        there = any(isinstance(one, Remote) for one in tensors)
        here = any(not isinstance(one, Remote) and one.ndim for one in tensors)
        if there and here and not (func in _MAY_MIX and isinstance(args[0], Remote)):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {func}")
        stays = there
        if kwargs.get("device") is not None:
            stays, kwargs["device"] = kwargs["device"] == DEVICE, torch.device("cpu")
        if func is aten._to_copy.default and stays != there:
            (self.fetched if there else self.sent).append(args[0].numel())
        elif there and func in (aten._local_scalar_dense.default, aten.nonzero.default):
            self.fetched.append(1)

        def plain(one):
            return one.held if isinstance(one, Remote) else one

        result = func(*tree_map(plain, args), **tree_map(plain, kwargs))
        if tensors and result is plain(tensors[0]):
            return tensors[0]
        wrapped = (
            (lambda one: Remote(one) if isinstance(one, torch.Tensor) else one) if stays else plain
        )
        return tree_map(wrapped, result)
