"""Stating what must hold, so that a failure names the component and the clause."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor

from dxkit.errors import InputError
from dxkit.protocols.shapes import checked, name_of

BATCHES = "batch-size independence"
SAVING = "saving and restoring"
UNTOUCHED = "leaving inputs untouched"


class ContractError(AssertionError):
    """`clause` is the part of the contract that was broken."""

    def __init__(self, component: object, clause: str, detail: str) -> None:
        name = getattr(component, "__name__", None) or name_of(component)
        super().__init__(
            f"{component if isinstance(component, str) else name} fails on {clause}: {detail}"
        )
        self.clause = clause


class Clauses:
    def __init__(self, component: object) -> None:
        self.component = component

    def require(self, holds: object, clause: str, detail: str) -> None:
        if not holds:
            raise ContractError(self.component, clause, detail)

    @contextmanager
    def shapes(self) -> Iterator[None]:
        """What a run would refuse is a broken contract here."""
        try:
            yield
        except InputError as error:
            raise ContractError(self.component, "shapes", str(error)) from error

    def tensor(
        self, value: object, shape: Sequence[int | None], method: str, boolean: bool = False
    ) -> Tensor:
        with self.shapes():
            return checked(value, shape, self.component, method, boolean)

    def rows(self, state: object, count: int, method: str) -> None:
        fits = isinstance(state, dict) and all(
            isinstance(one, Tensor) and one.shape[:1] == (count,) for one in state.values()
        )
        self.require(fits, "shapes", f"{method} must give a dict of tensors, each with rows first.")

    @contextmanager
    def untouched(self, method: str, *given: object) -> Iterator[None]:
        tensors = list(_tensors(given))
        before = [one.detach().clone() for one in tensors]
        yield
        intact = all(map(close, before, tensors))
        self.require(
            intact, UNTOUCHED, f"{method} changed a tensor that it was given. Clone it first."
        )

    def gradient(self, scores: Tensor, inputs: Sequence[Tensor], method: str) -> list[Tensor]:
        self.require(scores.requires_grad, "gradients", f"{method} gives none. Is it detached?")
        gradients = torch.autograd.grad(scores.sum(), inputs, materialize_grads=True)
        finite = all(one.isfinite().all() for one in gradients)
        self.require(finite, "gradients", f"that of {method} holds NaN or infinity.")
        self.require(
            any(one.any() for one in gradients), "gradients", f"that of {method} is all 0."
        )
        return list(gradients)


def close(first: Any, second: Any) -> bool:
    first, second = (torch.as_tensor(one).detach().double() for one in (first, second))
    return first.shape == second.shape and torch.allclose(first, second, 1e-5, 1e-6, equal_nan=True)


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif is_dataclass(value):
        yield from _tensors([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(part)
