import math

import torch
from torch import Tensor

import dxkit

# A model is held once it is within this many logits of giving way. Holding outweighs pushing, so
# that where every model has given way together, the way up leads back between them.
HOLD_WITHIN = 1.0
HOLD_WEIGHT = 2.0


class Label:
    """Two models name different classes. Classes are numbered from 0.

    confidence: both must give their class at least this probability.
    from: only seeds that some model puts in this class; one of the two must still say it.
    to: only seeds of another class; one of the two must say this one.
    """

    def __init__(
        self, confidence: float = 0.0, from_: int | None = None, to: int | None = None
    ) -> None:
        if not 0 <= confidence < 1:
            raise ValueError("confidence must be from 0 to under 1, such as 0.9")
        if from_ is not None and from_ == to:
            raise ValueError("from and to must be different classes")
        self.confidence, self.from_, self.to = confidence, from_, to

    def prepare(self, setup: dxkit.Setup) -> None:
        widths = {name: output.shape[1] for name, output in setup.sample.outputs.items()}
        if len(widths) < 2:
            raise dxkit.InputError(
                "The oracle label compares models, and there is only one. Add another with -m."
            )
        if len(set(widths.values())) > 1:
            counts = ", ".join(f"{name} has {width}" for name, width in widths.items())
            raise dxkit.InputError(
                f"The models have different numbers of classes: {counts}. "
                "Compare models that were trained on the same classes."
            )
        if (classes := min(widths.values())) < 2:
            raise dxkit.InputError(
                "The oracle label needs a score for each class, and the models give one number. "
                "For a single logit z, return torch.cat([0 * z, z], 1)."
            )
        for key, value in (("from", self.from_), ("to", self.to)):
            if value is not None and not 0 <= value < classes:
                raise dxkit.InputError(
                    f"label:{key}={value} names no class. Choose from 0 to {classes - 1}."
                )

    def applies(self, case: dxkit.Case) -> Tensor:
        if self.from_ is not None:
            return (_stack(case.outputs).argmax(2) == self.from_).any(1)
        return self._seed_class(case) != (-1 if self.to is None else self.to)

    def judge(self, outputs: dxkit.Outputs, case: dxkit.Case) -> Tensor:
        classes, sure = self._calls(outputs)
        first = sure if self.from_ is None else sure & (classes == self.from_)
        second = sure if self.to is None else sure & (classes == self.to)
        differ = classes[:, :, None] != classes[:, None, :]
        fires = (differ & first[:, :, None] & second[:, None, :]).flatten(1).any(1)
        return fires if self.from_ is None and self.to is None else fires & self.applies(case)

    def distance(self, outputs: dxkit.Outputs, case: dxkit.Case) -> Tensor:
        """`[inputs, models × classes]`: how far each model is from calling each other class."""
        logits = _stack(outputs)
        is_own = torch.arange(logits.shape[2]) == self._seed_class(case)[:, None, None]
        if self.confidence > 0.5:
            lead = _log_odds(logits) - math.log(self.confidence / (1 - self.confidence))
        else:
            lead = _lead(logits)
        holding = (lead * is_own).sum(2)
        itself = torch.eye(logits.shape[1], dtype=torch.bool)
        firmest_other = holding[:, None, :].masked_fill(itself, -torch.inf).amax(2)
        # With the others sitting out, there is nobody to hold.
        slipping = (HOLD_WITHIN - firmest_other).relu().nan_to_num(posinf=0)
        closed = is_own if self.to is None else torch.arange(logits.shape[2]) != self.to
        routes = lead - HOLD_WEIGHT * slipping[:, :, None]
        return routes.masked_fill(closed, -torch.inf).flatten(1)

    def faults(self, outputs: dxkit.Outputs, case: dxkit.Case) -> list[list[dxkit.Fault]]:
        """One for each model that left the seed's class in a way that was asked about."""
        classes, sure = self._calls(outputs)
        before = self._seed_class(case)
        left = sure & (classes != before[:, None])
        left = left if self.to is None else left & (classes == self.to)
        faults: list[list[dxkit.Fault]] = [[] for _ in range(len(case))]
        names, old, new = list(outputs), before.tolist(), classes.tolist()
        for row, model in left.nonzero().tolist():
            faults[row].append(dxkit.Fault(names[model], str(old[row]), str(new[row][model])))
        return faults

    def answers(self, output: Tensor) -> list[str]:
        return [str(label) for label in output.argmax(1).tolist()]

    def _calls(self, outputs: dxkit.Outputs) -> tuple[Tensor, Tensor]:
        """`[inputs, models]`: each model's class, and whether it is sure enough."""
        logits = _stack(outputs)
        classes = logits.argmax(2)
        if not self.confidence:
            return classes, torch.ones_like(classes, dtype=torch.bool)
        return classes, logits.softmax(2).amax(2) >= self.confidence

    def _seed_class(self, case: dxkit.Case) -> Tensor:
        """Under `confidence`, a searched seed may split the models weakly, so they vote."""
        if self.from_ is not None:
            return torch.full((len(case),), self.from_)
        return _stack(case.outputs).softmax(2).sum(1).argmax(1)


def _stack(outputs: dxkit.Outputs) -> Tensor:
    return torch.stack(list(outputs.values()), 1)


def _lead(logits: Tensor) -> Tensor:
    """Each class's logit minus the best of the others."""
    best, order = logits.topk(2)
    is_top = torch.arange(logits.shape[2]) == order[..., :1]
    return logits - torch.where(is_top, best[..., 1:], best[..., :1])


def _log_odds(logits: Tensor) -> Tensor:
    """log(p / (1 - p)) for each class. The top class's p may round to 1, so it is done apart."""
    is_top = torch.arange(logits.shape[2]) == logits.argmax(2, keepdim=True)
    log_p = logits.log_softmax(2)
    below_top = log_p.masked_fill(is_top, -torch.inf)
    return log_p - torch.where(is_top, below_top.logsumexp(2, True), (-below_top.exp()).log1p())
