"""Which layer of one model is which of another, told by their values on the same inputs."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dxkit import tools
from dxkit.protocols import Layer

# Of each layer, so many values are kept for pairing; and so many are read at once, over all layers.
SAMPLED, MOST_VALUES = 1024, 2**24
# Correlations: past these, two layers are probably the same one, and surely are.
LIKELY, SURE = 0.5, 0.999


def _gated(gate: Tensor, argument: Tensor) -> Tensor:
    """`argument × gate`, or NaN where the gate is too near 1 to tell its argument."""
    return (argument * gate).where(gate < 0.95, torch.nan)


def _tanh_gelu(tanh: Tensor) -> Tensor:
    # The root of x + 0.044715 x³ = atanh(tanh) √(π/2).
    inner, side = (
        tanh.clamp_min(-1 + 1e-12).atanh() * math.sqrt(math.pi / 2),
        (3 * 0.044715) ** -0.5,
    )
    return _gated((1 + tanh) / 2, 2 * side * (1.5 * inner / side).asinh().div(3).sinh())


# Of an activation that is written as a formula, only the gate is seen, such as the sigmoid of
# x · sigmoid(x). Each has its gate's range, and gives the formula's value from the gate's.
FORMULAS: Mapping[str, tuple[float, float, Callable[[Tensor], Tensor]]] = {
    "silu": (0, 1, lambda gate: _gated(gate, gate.logit(1e-30))),
    "quick gelu": (0, 1, lambda gate: _gated(gate, gate.logit(1e-30) / 1.702)),
    "tanh gelu": (-1, 1, _tanh_gelu),
    "mish": (0, 1, lambda gate: _gated(gate, gate.atanh().expm1().clamp_min(1e-30).log())),
    "hardswish": (0, 6, lambda gate: _gated(gate / 6, gate - 3)),
    # The error function is no layer, so what is seen of this one is the layer before it.
    "gelu": (-math.inf, math.inf, F.gelu),
}


@dataclass(frozen=True)
class View:
    """One way to take a layer's values: through a formula, and with its channels last."""

    layer: Layer
    formula: str | None = None
    transposed: bool = False

    @property
    def size(self) -> int:
        return self.layer.channels * self.layer.positions

    def values(self, read: Tensor, at: Tensor | None = None) -> Tensor:
        """`[inputs, size]`, or those places of it."""
        if self.transposed:
            read = read.unflatten(1, (self.layer.channels, -1)).mT.flatten(1)
        read = read if at is None else read[:, at]
        return FORMULAS[self.formula][2](read.double()).float() if self.formula else read


@dataclass(frozen=True)
class Pair:
    old: View
    new: View
    correlation: float

    @property
    def formula(self) -> str | None:
        return self.old.formula or self.new.formula


class Side:
    """One model's layers, on some inputs."""

    def __init__(
        self, model: tools.Examined, inputs: Tensor, further: Mapping[str, np.ndarray]
    ) -> None:
        self._model, self._inputs, self._further = model, inputs, further
        activations = [one for one in model.layers if one.kind == "activation"]
        self.layers = activations or [one for one in model.layers if one.kind == "linear"]
        self.size = sum(one.channels * one.positions for one in self.layers)

    def batches(self, rows: int) -> Iterator[Mapping[str, Tensor]]:
        names = [one.name for one in self.layers]
        for start in range(0, len(self._inputs), rows):
            some = slice(start, start + rows)
            further = {name: values[some] for name, values in self._further.items()}
            yield self._model.read(self._inputs[some], names, further)

    def samples(self) -> dict[View, Tensor]:
        """`[inputs, values]` for each view, from the same places in all layers of one size."""
        plain = [
            View(layer, transposed=transposed)
            for layer in self.layers
            for transposed in {False, min(layer.channels, layer.positions) > 1}
        ]
        places = {size: _places(size) for size in {one.size for one in plain}}
        parts = [
            [one.values(read[one.layer.name], places[one.size]) for one in plain]
            for read in self.batches(rows_at_once(self))
        ]
        found = {}
        for view, *rows in zip(plain, *parts, strict=True):
            found[view] = values = torch.cat(rows).nan_to_num(0, 0, 0)
            for name, (least, most, _) in FORMULAS.items():
                fits = least <= values.min() and values.max() <= most
                if fits and math.isinf(most) == (view.layer.kind == "linear"):
                    formula = View(view.layer, name).values(values)
                    formula = formula.nan_to_num(formula.nan_to_num(0).max().item())
                    found[View(view.layer, name, view.transposed)] = formula
        return found


def rows_at_once(*sides: Side) -> int:
    return max(MOST_VALUES // sum(one.size for one in sides), 1)


def pair(old: Side, new: Side) -> list[Pair]:
    """In the old model's order. Layers that match closely anchor those between and after them."""
    best = _best_views(old.samples(), new.samples())
    grid = [[best.get((one, other)) for other in new.layers] for one in old.layers]
    places = _aligned(grid)
    places = _trusted(places, grid, old.layers, new.layers)
    # Parallel branches may run in another order.
    for row, column in product(range(len(old.layers)), range(len(new.layers))):
        one = grid[row][column]
        if one and one.correlation > SURE:
            rivals = [at for at in places if at[0] == row or at[1] == column]
            if all(_correlation(grid, at) <= SURE for at in rivals):
                places = [*(at for at in places if at not in rivals), (row, column)]
    return [one for row, column in sorted(places) if (one := grid[row][column])]


Grid = Sequence[Sequence[Pair | None]]


def _correlation(grid: Grid, at: tuple[int, int]) -> float:
    one = grid[at[0]][at[1]]
    return one.correlation if one else 0.0


def _places(size: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).choice(size, min(size, SAMPLED), False))


def _unit(values: Tensor) -> Tensor:
    """Each neuron on its own scale, so that none hides the rest, as one vector of length 1."""
    values = values.double()
    if (values != values[0]).any():
        values = values - values.mean(0)
        spread = values.square().mean(0).sqrt()
        values = values / spread.clamp_min(0.01 * spread[spread > 0].median())
    else:
        values = values - values.mean()
    return F.normalize(values.flatten(), dim=0, eps=1e-100)


def _best_views(
    old: Mapping[View, Tensor], new: Mapping[View, Tensor]
) -> dict[tuple[Layer, Layer], Pair]:
    """For each two layers of one size, the views in which they are most alike."""
    options: dict[tuple[Layer, Layer], list[Pair]] = {}
    for size in {one.size for one in old} & {one.size for one in new}:
        views = [[one for one in side if one.size == size] for side in (old, new)]
        left, right = (
            torch.stack([_unit(side[one]) for one in some])
            for side, some in zip((old, new), views, strict=True)
        )
        correlations = (left @ right.T).flatten().tolist()
        for (one, other), correlation in zip(product(*views), correlations, strict=True):
            if not (one.formula and other.formula) and not (one.transposed and other.transposed):
                options.setdefault((one.layer, other.layer), []).append(
                    Pair(one, other, correlation)
                )

    def nearest(some: Sequence[Pair], known: Container[str]) -> Pair:
        def distance(one: Pair) -> float:
            # A new formula must be far nearer than the plain values, or it would excuse a fault.
            doubted = one.formula is not None and one.formula not in known
            return (old[one.old] - new[one.new]).norm().item() * (3 if doubted else 1)

        top = max(one.correlation for one in some)
        near = [one for one in some if one.correlation > top - 0.1] if top > LIKELY else some[:1]
        return min(near, key=distance) if len(near) > 1 else near[0]

    found = [nearest(some, ()) for some in options.values()]
    known = {one.formula for one in found if one.formula and one.correlation > SURE}
    return {layers: nearest(some, known) for layers, some in options.items()}


def _aligned(grid: Grid) -> list[tuple[int, int]]:
    """The best pairs that keep both orders, as in Needleman and Wunsch's sequence alignment."""
    rows, columns = len(grid), len(grid[0])
    totals = [[0.0] * (columns + 1) for _ in range(rows + 1)]
    for row, column in product(range(rows), range(columns)):
        score = -1.0
        if one := grid[row][column]:
            # One exact match outweighs many such as a residual block's with its neighbour.
            score = 0.01 - math.log(1 + 1e-9 - min(max(one.correlation, 0), 1))
        totals[row + 1][column + 1] = max(
            totals[row][column] + score, totals[row][column + 1], totals[row + 1][column]
        )
    places = []
    while rows and columns:
        if totals[rows][columns] == totals[rows - 1][columns]:
            rows -= 1
        elif totals[rows][columns] == totals[rows][columns - 1]:
            columns -= 1
        else:
            rows, columns = rows - 1, columns - 1
            places.append((rows, columns))
    return places[::-1]


def _trusted(
    places: list[tuple[int, int]], grid: Grid, old: Sequence[Layer], new: Sequence[Layer]
) -> list[tuple[int, int]]:
    """Layers whose values say little are paired only where the two models leave no other choice."""
    anchors = [at for at in places if _correlation(grid, at) > LIKELY]
    if not anchors:
        return []
    trusted = list(anchors)
    for first, last in pairwise([(-1, -1), *anchors, (len(old), len(new))]):
        rows, columns = range(first[0] + 1, last[0]), range(first[1] + 1, last[1])
        if len(rows) == len(columns):
            between = list(zip(rows, columns, strict=True))
            trusted += between if all(grid[row][column] for row, column in between) else []
    return trusted
