import torch

import dxkit
from dxkit.testing import check_criterion
from dxkit_awake.criterion import Awake


def test_it_keeps_the_contract():
    check_criterion(Awake(threshold=0.3))


def test_a_case_worked_by_hand():
    layer = torch.tensor([[1.0, 0.0, 0.0, 0.0], [0.0, 2.0, 0.0, 0.0]])
    criterion = Awake(threshold=0.5)
    criterion.update(dxkit.Activations({"layer": layer}, outputs=layer))
    assert criterion.compute() == 0.5
