"""TorchScript whose layers cannot all be read."""

import pytest
import torch
from torch import nn

import dxkit
from dxkit import tools

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.head = nn.Linear(28, 16), nn.Linear(16, 10, bias=False)
        self.body = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)

    def forward(self, images):
        return self.head(self.body(self.first(images[:, 0]).relu()).mean(1))


class Recurrent(Transformer):
    def __init__(self):
        super().__init__()
        self.body = nn.LSTM(16, 16, batch_first=True)

    def forward(self, images):
        return self.head(self.body(self.first(images[:, 0]).relu())[0].mean(1))


@pytest.mark.parametrize("network", [Transformer, Recurrent])
def test_fused_layers_are_announced_and_the_search_runs(network, digits, caplog):
    torch.manual_seed(0)
    net, x = network().eval(), torch.tensor(digits[:8])[:, None] / 255
    script = torch.jit.script(net)
    seen = tools.examine({"net": script}, x).models["net"]
    if network is Recurrent and len(seen.layers) > 28:
        pytest.skip("this build of torch runs an LSTM step by step")
    assert seen.unread == [f"fused {network.__name__.lower()} layers"]
    expected = net.first(x[:, 0]).relu().mT.flatten(1)
    torch.testing.assert_close(seen.read(x, ["relu"])["relu"], expected)

    search = {"oracle": "changed", "constraints": "linf:eps=128", "criteria": "nc", "out": "run"}
    run = dxkit.run({"net": script}, x, objectives=["margin", "coverage"], **search)
    assert f"net leaves out what cannot be read: {seen.unread[0]}" in caplog.text
    assert dxkit.replay(run, {"net": script}).reproduced == len(run) > 0


def test_a_script_that_a_function_calls_is_announced(lenets, digits):
    script = torch.jit.script(lenets["lenet1"])
    models = {"hidden": lambda x: script(x), "plain": lambda x: lenets["lenet1"](x)}
    seen = tools.examine(models, digits[:4]).models
    assert "TorchScript" in seen["hidden"].unread[0] and not seen["plain"].unread
    assert not torch.nn.modules.module._global_forward_pre_hooks


def test_a_script_that_was_optimised_for_inference_is_read(lenets, digits):
    net, x = lenets["lenet1"].eval(), torch.tensor(digits[:4])[:, None] / 255
    fast = torch.jit.optimize_for_inference(torch.jit.script(net))
    seen = tools.examine({"net": fast}, x).models["net"].read(x, ["relu"])
    torch.testing.assert_close(seen["relu"], net.conv1(x).relu().flatten(1))


class Moody(nn.Module):
    def forward(self, x):
        return (x.relu().relu() if len(x) > 4 else x.relu()).mean((2, 3))


def test_a_script_that_changes_its_path_gets_a_message_and_no_traceback(digits):
    with pytest.raises(dxkit.InputError, match=r"^The model net runs other layers"):
        dxkit.coverage({"net": torch.jit.script(Moody())}, digits[:8])
