"""The inputs that the fuzzer may mutate further: a fixed number for each seed in flight."""

import torch
from torch import Tensor

from dxkit.protocols import Rows

# An entry's odds of being drawn shrink by this with each later one.
FADING = 0.5


class Corpus:
    """Each seed has `size` slots, filled in turn, and a last one for its nearest to a fault.

    The slots of a seed that is done go to the next, so no batch of inputs is moved about.
    """

    def __init__(self, seeds: int, size: int) -> None:
        self._size, self._entries = size, Rows()
        self._added = torch.zeros(seeds, dtype=torch.long)
        self._best = torch.zeros(seeds)
        self._free = torch.arange(seeds)

    def begin(self, state: Rows, near: Tensor) -> Tensor:
        """Take in new seeds, and give each one's place."""
        places, self._free = self._free[: len(near)], self._free[len(near) :]
        if not self._entries:
            slots = len(self._added) * (self._size + 1)
            # A slot is written before it is drawn, and one that stays empty costs no memory.
            self._entries = {
                key: one.new_empty(slots, *one.shape[1:]) for key, one in state.items()
            }
        self._added[places], self._best[places] = 1, near
        for slot in (0, self._size):
            self._write(places, slot, state, torch.arange(len(places)))
        return places

    def release(self, places: Tensor) -> None:
        self._free = torch.cat([self._free, places])

    def draw(self, places: Tensor, nearest: Tensor, generator: torch.Generator) -> Rows:
        """An entry for each place: its nearest to a fault where asked, or else a recent one."""
        ages = torch.empty(len(places)).geometric_(1 - FADING, generator=generator).long() - 1
        added = self._added[places]
        slots = torch.where(
            nearest, self._size, (added - 1 - ages % added.clamp_max(self._size)) % self._size
        )
        slots += places * (self._size + 1)
        return {key: entries.index_select(0, slots) for key, entries in self._entries.items()}

    def add(self, places: Tensor, state: Rows, gains: Tensor) -> None:
        """Of each seed's rows, the one that gained most, if any did."""
        rows = _leaders(places, gains, gains > 0)
        self._write(places[rows], self._added[places[rows]] % self._size, state, rows)
        self._added[places[rows]] += 1

    def improve(self, places: Tensor, state: Rows, near: Tensor) -> None:
        """As near is good enough, so that a flat stretch can be crossed."""
        rows = _leaders(places, near, near >= self._best[places])
        self._write(places[rows], self._size, state, rows)
        self._best[places[rows]] = near[rows]

    def _write(self, places: Tensor, slots: Tensor | int, state: Rows, rows: Tensor) -> None:
        if len(rows):
            for key, entries in self._entries.items():
                entries.index_copy_(
                    0, places * (self._size + 1) + slots, state[key].index_select(0, rows)
                )


def _leaders(places: Tensor, scores: Tensor, eligible: Tensor) -> Tensor:
    """For each place that has an eligible row, the one with the highest score."""
    rows = eligible.nonzero()[:, 0]
    rows = rows[scores[rows].argsort(descending=True, stable=True)]
    rows = rows[places[rows].argsort(stable=True)]
    first = torch.ones(len(rows), dtype=torch.bool)
    first[1:] = places[rows].diff() != 0
    return rows[first]
