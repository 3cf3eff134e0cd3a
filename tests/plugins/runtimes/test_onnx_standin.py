"""The stand-in on whole models, and its gradients, refusals and use of memory and devices."""

import functools
import weakref

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from dxkit_onnx.standin import StandIn, UnsupportedError
from tests import cifar
from tests.cifar import INPUT, OUTPUT
from tests.other_device import DEVICE, OtherDevice
from tests.plugins.runtimes.onnx_graphs import LEVELS, model_of, node, session


def lenet():
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(144, 32), nn.ReLU(), nn.Linear(32, 10)),
    )


def mlp():
    return nn.Sequential(
        *(nn.Linear(12, 32), nn.BatchNorm1d(32), nn.LeakyReLU(), nn.Dropout()),
        *(nn.Linear(32, 32), nn.SiLU(), nn.Linear(32, 10)),
    )


def encoder():
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Linear(4, 16), layer, nn.Flatten(), nn.Linear(96, 10))


NETWORKS = {
    "lenet": (lenet, (1, 12, 12)),
    "resnet": (lambda: cifar.ResNet(8), (3, 12, 12)),
    "mlp": (mlp, (12,)),
    "encoder": (encoder, (6, 4)),
}
NEWEST = 23


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(name, dynamo=False, opset=17):
        build, shape = NETWORKS[name]
        with torch.random.fork_rng():
            torch.manual_seed(0)
            network, x = build().eval(), torch.rand(16, *shape)
            # The exporter merges equal biases, and onnxruntime's quantiser then fails.
            for norm in network.modules():
                if isinstance(norm, nn.BatchNorm2d):
                    nn.init.normal_(norm.bias, std=0.1)
        path = tmp_path_factory.mktemp(name) / "float.onnx"
        return network, x, cifar.export(network, path, x[:2], dynamo=dynamo, opset=opset)

    return export


def with_gradient(function, x):
    x = x.clone().requires_grad_()
    y = function(x)
    return y.detach(), torch.autograd.grad((y[:, 0] - y[:, 1]).sum(), x)[0]


def logits_of(model):
    stand_in = StandIn(model)
    return lambda x: stand_in.run({INPUT: x})[OUTPUT]


def onnxruntime_logits(model, x):
    return torch.from_numpy(session(model).run(None, {INPUT: x.numpy()})[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dynamo", "opset"),
    [
        *((name, False, 14 if name == "encoder" else 11) for name in NETWORKS),
        *((name, False, 20) for name in NETWORKS),
        *((name, True, NEWEST) for name in NETWORKS),
        ("encoder", True, 18),
    ],
)
def test_a_float_file_has_the_modules_values_and_gradients(exported, name, dynamo, opset):
    network, x, path = exported(name, dynamo, opset)
    model = onnx.load(path)
    results = with_gradient(logits_of(model), x)
    torch.testing.assert_close(results, with_gradient(network, x), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(results[0], onnxruntime_logits(model, x), rtol=1e-4, atol=1e-5)


def static(**changes):
    def convert(source, path, x):
        everything = {"op_types_to_quantize": None}
        return onnx.load(cifar.sound_twin(source, path, x, **everything | changes))

    return convert


def dynamic(source, path, x):
    quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    return onnx.load(path)


TYPES = quantization.QuantType
# Each conversion, and an operator that shows that it took place.
CONVERSIONS = {
    "none": (lambda source, path, x: onnx.load(source), "Gemm"),
    "qdq": (static(), "QuantizeLinear"),
    "qdq-signed": (
        static(
            per_channel=False,
            reduce_range=True,
            weight_type=TYPES.QInt8,
            activation_type=TYPES.QInt8,
        ),
        "QuantizeLinear",
    ),
    "qdq-16-4": (static(activation_type=TYPES.QUInt16, weight_type=TYPES.QInt4), "QuantizeLinear"),
    "qoperator": (
        static(quant_format=quantization.QuantFormat.QOperator, per_channel=False),
        "QGemm",
    ),
    "dynamic": (dynamic, "MatMulInteger"),
    "float16": (
        lambda source, path, x: convert_float_to_float16(onnx.load(source), keep_io_types=True),
        "Cast",
    ),
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_converted_file_follows_onnxruntime_optimised_or_not(
    exported, tmp_path, name, conversion
):
    network, x, source = exported(name)
    convert, sign = CONVERSIONS[conversion]
    model = convert(source, tmp_path / "converted.onnx", x)
    assert sign in {one.op_type for one in model.graph.node}
    session(model, LEVELS.ORT_ENABLE_EXTENDED, save_to=tmp_path / "optimised.onnx")
    floats, float_gradient = with_gradient(network, x)
    for file in model, onnx.load(tmp_path / "optimised.onnx"):
        logits, gradient = with_gradient(logits_of(file), x)
        expected = onnxruntime_logits(file, x)
        if conversion in ("none", "float16"):
            tolerance = 1e-5 if conversion == "none" else 2e-3
            torch.testing.assert_close(logits, expected, rtol=tolerance, atol=tolerance)
        else:
            # A near tie may round the other way, but the float network must be much further off.
            assert (logits - expected).abs().mean() < 0.2 * (floats - expected).abs().mean()
        assert torch.cosine_similarity(gradient.flatten(), float_gradient.flatten(), 0) > 0.8


X = {"x": np.zeros(7, "f4")}
GRID = {"scale": np.float32(0.5), "zero": np.uint8(2)}
PAIR = [node("QuantizeLinear", "x scale zero", "q"), node("DequantizeLinear", "q scale zero")]


def run_with_gradient(model, values, keep=()):
    x = torch.tensor(values, requires_grad=True)
    y = StandIn(model).run({"x": x}, keep)["y"]
    return y.tolist(), torch.autograd.grad(y.sum(), x)[0].tolist()


@pytest.mark.parametrize("keep", [(), ("q",)], ids=["fused", "apart"])
def test_gradients_pass_through_rounding_and_stop_at_saturation(keep):
    # The levels run from -1 to 126.5, and a tie goes to the even one.
    values = [-1.3, -1.2, -1.0, 0.25, 0.75, 126.5, 127.0]
    assert run_with_gradient(model_of(PAIR, X, GRID), values, keep) == (
        [-1, -1, -1, 0, 1, 126.5, 126.5],
        [0, 1, 1, 1, 1, 1, 0],
    )


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["u1", "i1", "u2", "i2"]), st.floats(1e-4, 10), st.floats(0, 1), st.booleans()
)
def test_a_fused_pair_rounds_exactly_as_onnxruntime_does(kind, scale, place, relu):
    limits = np.iinfo(kind)
    span = limits.max - limits.min
    grid = {"scale": np.float32(scale), "zero": np.array(limits.min + place * span).astype(kind)}
    x = np.random.default_rng(0).normal(0, scale * span, 200).astype("f4")
    nodes = [node("Relu" if relu else "Identity", "input", "x"), *PAIR]
    model = model_of(nodes, {"input": x}, grid)
    result = StandIn(model).run({"input": torch.from_numpy(x)})["y"]
    np.testing.assert_array_equal(result, session(model).run(None, {"input": x})[0])


def test_a_cast_to_float16_rounds_but_its_gradient_does_not_underflow():
    nodes = [
        node("Cast", "x", "half", to=TensorProto.FLOAT16),
        node("Cast", "half", "back", to=TensorProto.FLOAT),
        node("Mul", "back tiny"),
    ]
    model = model_of(nodes, X, {"tiny": np.float32(2**-40)})
    assert run_with_gradient(model, [2049.0]) == ([2048 * 2**-40], [2**-40])


def test_kept_tensors_lie_on_the_gradients_path():
    model = model_of([node("Relu", "input", "x"), *PAIR], {"input": X["x"]}, GRID)
    x = torch.tensor([-1.0, 1.1], requires_grad=True)
    results = StandIn(model).run({"input": x}, keep=["x", "q", "scale"])
    assert results["q"].tolist() == [2, 4]
    assert results["scale"] == 0.5
    gradients = torch.autograd.grad(results["y"].sum(), [results["q"], results["x"], x])
    assert [one.tolist() for one in gradients] == [[0.5, 0.5], [1, 1], [0, 1]]


def test_feeding_an_inner_tensor_or_a_weight_replaces_it_for_that_run():
    nodes = [node("Neg", "w", "minus"), node("Relu", "x", "r", name="relu"), node("Add", "r minus")]
    stand_in = StandIn(model_of(nodes, X, {"w": np.float32(1)}))
    x, ten = torch.tensor(3.0), torch.tensor(10.0)
    assert stand_in.run({"x": x, "r": ten})["y"] == 9
    assert stand_in.run({"x": x, "w": ten})["y"] == -7
    assert stand_in.run({"x": x})["y"] == 2
    assert list(stand_in.nodes) == ["Neg#0", "relu", "Add#2"]


def test_wrong_feeds_are_named():
    stand_in = StandIn(model_of([node("MatMul", "x w", name="dense")], X, {"w": X["x"]}))
    with pytest.raises(ValueError, match="no tensor named z"):
        stand_in.run({"x": torch.zeros(7)}, keep=["z"])
    with pytest.raises(ValueError, match="no value was given for x"):
        stand_in.run({})
    with pytest.raises(RuntimeError, match="in the node dense"):
        stand_in.run({"x": torch.zeros(3)})


def test_everything_that_is_unsupported_is_named_at_once():
    nodes = [
        node("Det", "x", "a"),
        node("my.Relu", "a", "b"),
        node("Relu", "b", "c", slope=2),
        node("Pad", "c c", "d", mode="mirror"),
        node("MaxPool", "d", "e indices", kernel_shape=[2]),
        node("com.microsoft.FusedConv", "e e", "f", activation="Shrink"),
        node("com.microsoft.Attention", "f f f - f", num_heads=1),
    ]
    with pytest.raises(UnsupportedError, match=r"not supported: Det, MaxPool") as raised:
        StandIn(model_of(nodes, X))
    assert set(raised.value.causes) == {
        *("Det", "my.Relu", "Relu with the attribute slope", "Pad with mode=mirror"),
        *("MaxPool with 2 outputs", "Shrink", "com.microsoft.Attention with the input past"),
    }


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("Add", "x z")], "z, which nothing defines"),
        ([node("Add", "x a"), node("Neg", "y", "a")], "cycle"),
        ([node("Concat", "x x")], "Concat without axis"),
        ([node("Gemm", "x")], "Gemm without b"),
    ],
)
def test_a_malformed_graph_is_refused(nodes, cause):
    with pytest.raises(UnsupportedError, match=cause):
        StandIn(model_of(nodes, X))


def test_branches_functions_and_unsorted_nodes_run():
    def branch(operator):
        result = helper.make_empty_tensor_value_info("r")
        return helper.make_graph([node(operator, "x three", "r")], operator, [], [result])

    nodes = [
        node("my.Twice", "chosen"),
        node("Greater", "x three", "large"),
        node("If", "large", "chosen", then_branch=branch("Mul"), else_branch=branch("Add")),
    ]
    model = model_of(nodes, X, {"three": np.float32(3)})
    twice = helper.make_function(
        "my", "Twice", "a", "b", [node("Add", "a a", "b")], model.opset_import
    )
    model.functions.append(twice)
    model.opset_import.append(helper.make_opsetid("my", 1))
    assert run_with_gradient(model, [4.0]) == ([24], [6])
    assert run_with_gradient(model, [1.0]) == ([8], [2])


class Recording(TorchDispatchMode):
    """The operations that ran, and the most of their results that were alive at once."""

    def __init__(self):
        super().__init__()
        self.operations, self.results, self.most_alive = [], [], 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.operations.append(func.overloadpacket.__name__)
        if isinstance(result, torch.Tensor):
            self.results.append(weakref.ref(result))
        self.most_alive = max(self.most_alive, sum(one() is not None for one in self.results))
        return result


def test_inner_tensors_are_dropped_after_their_last_use():
    nodes = [node("Neg", f"x{i}", f"x{i + 1}") for i in range(20)]
    stand_in = StandIn(model_of(nodes, {"x0": X["x"]}, outputs="x20"))
    feeds = {"x0": torch.ones(7)}
    with Recording() as recording:
        stand_in.run(feeds)
    assert recording.most_alive == 2


def test_weights_are_dequantised_only_once():
    nodes = [node("DequantizeLinear", "w scale zero", "real"), node("Add", "x real")]
    stand_in = StandIn(model_of(nodes, X, {"w": np.uint8([4]), **GRID}))
    feeds = {"x": torch.ones(1)}
    with Recording() as recording:
        assert stand_in.run(feeds)["y"].tolist() == [2]
    assert recording.operations == ["add"]


def test_channels_last_inputs_stay_so(exported, tmp_path):
    _, x, source = exported("resnet")
    stand_in = StandIn(onnx.load(cifar.sound_twin(source, tmp_path / "twin.onnx", x)))
    maps = [one.outputs[0] for one in stand_in.nodes.values() if one.operator in ("Conv", "Add")]
    results = stand_in.run({INPUT: x.to(memory_format=torch.channels_last)}, maps)
    assert len(maps) == 10
    assert all(results[name].is_contiguous(memory_format=torch.channels_last) for name in maps)


def test_a_stand_in_made_in_inference_mode_has_gradients(exported):
    network, x, path = exported("lenet")
    with torch.inference_mode():
        logits = logits_of(onnx.load(path))
        logits(x)
    torch.testing.assert_close(with_gradient(logits, x), with_gradient(network, x))


@pytest.mark.parametrize("conversion", ["none", "qdq", "dynamic"])
@pytest.mark.parametrize("name", ["resnet", "encoder"])
def test_it_runs_where_its_inputs_are_and_fetches_nothing(exported, tmp_path, name, conversion):
    _, x, source = exported(name)
    logits = logits_of(CONVERSIONS[conversion][0](source, tmp_path / "converted.onnx", x))
    expected = logits(x)
    with OtherDevice() as device:
        there = x.to(DEVICE)
        logits(there)
        device.sent.clear()
        result = logits(there)
        assert result.device == DEVICE
        assert not device.fetched
        assert sum(device.sent) < 10
        result = result.cpu()
    torch.testing.assert_close(result, expected)
