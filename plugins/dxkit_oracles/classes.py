"""What oracles for classifiers share."""

import difflib
from collections.abc import Sequence

import torch
from torch import Tensor

import dxkit
from dxkit_oracles.rivals import common_width, stack

# A model is held once it is within this many logits of giving way. Until it has, holding weighs
# less than pushing, or two models that move together would never reach the boundary. Once it has,
# holding weighs more, so that the way up leads back between them.
HOLD_WITHIN = 1.0
HOLD_BEFORE, HOLD_AFTER = 0.8, 2.0


def class_count(setup: dxkit.Setup, oracle: str) -> int:
    if (count := common_width(setup, oracle, "classes")) < 2:
        raise dxkit.InputError(
            f"The oracle {oracle} needs a score for each class, and the models give one number. "
            "For a single logit z, return torch.cat([0 * z, z], 1); for a regression, use "
            "--oracle tolerance."
        )
    return count


class ClassNames:
    """Classes in words: `3`, or `cat (3)` if they have names, which need not be unique."""

    def __init__(self, names: Sequence[str] | None = None) -> None:
        self._names = list(names or ())

    def number(self, given: int | str, count: int, where: str) -> int:
        if isinstance(given, int) and 0 <= given < count:
            return given
        if self._names.count(str(given)) == 1:
            return self._names.index(str(given))
        close = difflib.get_close_matches(str(given), set(self._names) - {str(given)}, n=1)
        raise dxkit.InputError(
            f"{where}{given} names no class. Choose from 0 to {count - 1}"
            f"{f', or by name, such as {close[0]}' if close else ''}."
        )

    def word(self, number: int) -> str:
        return f"{self._names[number]} ({number})" if self._names else str(number)

    def answers(self, output: Tensor) -> list[str]:
        return [self.word(number) for number in output.argmax(1).tolist()]

    def faults(
        self, outputs: dxkit.Outputs, before: Tensor, asked: Tensor | bool = True
    ) -> list[list[dxkit.Fault]]:
        """One for each model that left the class `before`, where `asked` is true."""
        classes = stack(outputs).argmax(2)
        faults: list[list[dxkit.Fault]] = [[] for _ in range(len(before))]
        models, old, new = list(outputs), before.tolist(), classes.tolist()
        for row, model in ((classes != before[:, None]) & asked).nonzero().tolist():
            words = self.word(old[row]), self.word(new[row][model])
            faults[row].append(dxkit.Fault(models[model], *words))
        return faults


def vote(outputs: dxkit.Outputs) -> Tensor:
    """`[inputs]`: the class with the most probability, summed over the models."""
    return stack(outputs).softmax(2).sum(1).argmax(1)


def slipping(lead: Tensor) -> Tensor:
    """What it costs that a model holds its class by only `lead`."""
    return HOLD_BEFORE * (HOLD_WITHIN - lead).relu() + (HOLD_AFTER - HOLD_BEFORE) * (-lead).relu()


def leads(logits: Tensor) -> Tensor:
    """Each class's logit minus the best of the others."""
    best, order = logits.topk(2)
    is_top = torch.arange(logits.shape[-1]) == order[..., :1]
    return logits - torch.where(is_top, best[..., 1:], best[..., :1])
