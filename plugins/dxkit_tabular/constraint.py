from collections.abc import Sequence

import torch
from torch import Tensor

import dxkit
from dxkit_tabular.audit import keeps_rules
from dxkit_tabular.domain import Table
from dxkit_tabular.moves import Moves

# A column crosses its whole reach in this many steps.
STRIDES = 3
# What is left of the trust in a move, and of its stride, once it has been undone or turned round.
DOUBT = 0.5
# How much more a move must promise, if it is to add to the columns that have changed.
THRIFT = 2.0


class Columns:
    """At most count columns of a table change, each as its schema allows.

    A number moves by at most reach times its column's scale, which is its standard deviation
    among the seeds unless the schema says otherwise; a whole number may always move by 1. A
    one-hot group counts as one column. Totals follow their parts, and are not counted.
    """

    def __init__(self, count: int = 3, reach: float = 3.0) -> None:
        if count < 1 or reach <= 0:
            raise ValueError("count must be 1 or more, and reach above 0")
        self.count, self.reach = count, reach

    def prepare(self, setup: dxkit.Setup) -> None:
        if not isinstance(setup.domain, Table):
            raise dxkit.InputError(
                "The constraint columns is for tables. Add --domain tabular, or name a constraint "
                "that suits the seeds."
            )
        self._schema = setup.domain.schema
        self._moves = Moves(self._schema)
        if not len(self._moves.slot):
            raise dxkit.InputError(
                "No column may change: each is frozen, or has one value in all the seeds. Give "
                "some a range in a schema, or use more seeds."
            )

    def start(self, seeds: Tensor) -> dxkit.Rows:
        seeds = seeds.double()
        low, high = self._moves.bounds(seeds, self.reach)
        trust = self._moves.allowed(seeds).double()
        state = {"seeds": seeds, "values": seeds, "low": low, "high": high}
        return state | {"trust": trust, "heading": torch.zeros_like(low)}

    def step(self, state: dxkit.Rows, ascent: dxkit.Ascent) -> dxkit.Rows:
        gradient = self._moves.through_totals(ascent.gradient.double())
        if ascent.size is None:
            moved = self._best_move(state, gradient)
        else:
            moved = {"values": self._drift(state, gradient, ascent.size)}
        broken = self._moves.breaks_relations(state["seeds"], moved["values"])[:, None]
        tried = self._moves.by_field((moved["values"] - state["values"]).abs()) > 0
        trust = moved.get("trust", state["trust"])
        moved["trust"] = torch.where(broken & tried[:, self._moves.field], trust * DOUBT, trust)
        return state | moved | {"values": torch.where(broken, state["values"], moved["values"])}

    def inputs(self, state: dxkit.Rows) -> Tensor:
        return self._moves.with_totals(state["seeds"], state["values"]).float()

    def contains(self, seeds: Tensor, inputs: Tensor, recipes: Sequence[dxkit.Recipe]) -> Tensor:
        kept = keeps_rules(self._schema, seeds.numpy(), inputs.numpy(), self.count, self.reach)
        return torch.from_numpy(kept)

    def _best_move(self, state: dxkit.Rows, gradient: Tensor) -> dxkit.Rows:
        """One field a step, the most promising. With the budget spent, the weakest makes way."""
        moves, seeds, values = self._moves, state["seeds"], state["values"]
        furthest, next_, state = self._targets(state, gradient)
        held = moves.by_field(gradient * values)[:, moves.field]
        gain = (gradient[:, moves.slot] * furthest - held) * state["trust"]

        changed = moves.by_field((values - seeds).abs()) > 0
        worth = moves.by_field(gradient * (values - seeds)).masked_fill(~changed, torch.inf)
        loss, weakest = worth.min(1, keepdim=True)
        full = changed.sum(1, keepdim=True) >= self.count
        is_new = ~changed[:, moves.field]
        score = torch.where(is_new, gain / THRIFT - torch.where(full, loss, 0), gain)
        best, move = score.masked_fill(gain <= 0, 0).max(1, keepdim=True)

        taken = (torch.arange(len(moves.slot)) == move) & (best > 0)
        swaps = full & (taken & is_new).any(1, keepdim=True)
        after = torch.where(swaps & (moves.field_of_slot == weakest), seeds, values)
        after = after.masked_fill(moves.field_of_slot == moves.field[move], 0)
        after = after.scatter(1, moves.slot[move], next_.gather(1, move))
        # A set has no stride to shorten, so each of its values is trusted less once tried.
        doubted = swaps & (moves.field == weakest)
        doubted[:, moves.numbers :] |= taken[:, moves.numbers :]
        way = gradient[:, moves.slot[: moves.numbers]].sign()
        return {
            "values": torch.where(best > 0, after, values),
            "trust": torch.where(doubted, state["trust"] * DOUBT, state["trust"]),
            "heading": torch.where(taken[:, : moves.numbers], way, state["heading"]),
        }

    def _targets(self, state: dxkit.Rows, gradient: Tensor) -> tuple[Tensor, Tensor, dxkit.Rows]:
        """`[rows, moves]`: where each could end, and where it goes next; and the trust left."""
        moves, own = self._moves, self._moves.slot[: self._moves.numbers]
        now, way = state["values"][:, own], gradient[:, own].sign()
        turned = way * state["heading"] < 0
        trust = state["trust"].clone()
        trust[:, : moves.numbers] *= torch.where(turned, DOUBT, 1)
        stride = self.reach * moves.scale / STRIDES * trust[:, : moves.numbers]
        stride = torch.where(moves.whole, stride.ceil(), stride)

        low, high = moves.capped(state["values"], state["low"], state["high"])
        furthest = torch.where(low > high, now, torch.where(way > 0, high, low))
        choices = moves.choice.expand(len(now), -1)
        return (
            torch.cat([furthest, choices], 1),
            torch.cat([(now + way * stride).clamp(low, high), choices], 1),
            state | {"trust": trust, "heading": state["heading"] * ~turned},
        )

    def _drift(self, state: dxkit.Rows, gradient: Tensor, size: float) -> Tensor:
        """The paper's step: every number at once, in units of its scale, while the count allows."""
        moves, own = self._moves, self._moves.slot[: self._moves.numbers]
        now, slope = state["values"][:, own], gradient[:, own] * moves.scale
        slope = (slope / slope.square().mean(1, keepdim=True).sqrt()).nan_to_num(0)
        low, high = moves.capped(state["values"], state["low"], state["high"])
        wanted = (now + size * slope * moves.scale).clamp(low, high)
        gain = (slope * (wanted - now) / moves.scale).masked_fill(low > high, 0)
        changed = now != state["seeds"][:, own]
        rank = gain.masked_fill(changed, torch.inf).argsort(1, descending=True).argsort(1)
        values = state["values"].clone()
        values[:, own] = torch.where((gain > 0) & (rank < self.count), wanted, now)
        return values
