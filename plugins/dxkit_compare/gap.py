import torch
from torch import Tensor

import dxkit

# Probabilities below e to this power are all but zero, and runtimes round them as they like.
LEAST_LOG = -12.0


class Gap:
    """Two models' outputs differ by more than tolerance, as a share of the first's largest.

    If either gives probabilities, both are compared as their logarithms.

    size: what to take for the largest, where a row's own is less. `dxkit compare` uses its mean
      over the seeds, so that a gap does not look large only because the outputs are near 0.
    """

    def __init__(self, tolerance: float = 0.001, size: float = 1.0) -> None:
        if tolerance < 0 or size <= 0:
            raise ValueError("tolerance must be 0 or more, and size above 0")
        self.tolerance, self.size = tolerance, size
        self._kinds: list[str] = []

    def prepare(self, setup: dxkit.Setup) -> None:
        widths = {name: output.shape[1] for name, output in setup.sample.outputs.items()}
        if len(widths) != 2 or len(set(widths.values())) != 1:
            counts = ", ".join(f"{name} has {width}" for name, width in widths.items())
            raise dxkit.InputError(
                f"A gap lies between two models with as many outputs each, and {counts}. Check "
                "what each names, and its output_key."
            )
        self._kinds = list(setup.kinds.values())

    def alike(self, outputs: dxkit.Outputs) -> tuple[Tensor, Tensor]:
        """The two, on one footing: an export often gains or loses its softmax or sigmoid."""
        old, new = outputs.values()
        if "probabilities" in self._kinds:
            old, new = (one.log_softmax(1).clamp_min(LEAST_LOG) for one in (old, new))
        elif sorted(self._kinds) == ["logits", "sigmoid"]:
            old, new = (old.sigmoid(), new) if self._kinds[0] == "logits" else (old, new.sigmoid())
        return old, new

    def gaps(self, outputs: dxkit.Outputs) -> Tensor:
        """`[inputs, outputs]`, signed. A NaN in one model alone is as wide as can be."""
        old, new = self.alike(outputs)
        gaps = (new - old) / old.detach().abs().amax(1, keepdim=True).clamp_min(self.size)
        return gaps.nan_to_num(torch.inf)

    def judge(self, outputs: dxkit.Outputs, case: dxkit.Case) -> Tensor:
        return self.gaps(outputs).abs().amax(1) > self.tolerance

    def distance(self, outputs: dxkit.Outputs, case: dxkit.Case) -> Tensor:
        gaps = self.gaps(outputs)
        return torch.stack([gaps.amax(1), -gaps.amin(1)], 1) - self.tolerance
