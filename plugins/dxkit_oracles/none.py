import torch
from torch import Tensor

import dxkit


class NoFault:
    """Nothing is a fault. For runs that only look for coverage, with --keep-coverage."""

    def judge(self, outputs: dxkit.Outputs, case: dxkit.Case) -> Tensor:
        return torch.zeros(len(case), dtype=torch.bool)
