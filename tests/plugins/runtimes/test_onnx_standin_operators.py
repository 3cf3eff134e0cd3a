"""Each operator of the stand-in, against ONNX's reference cases or against onnxruntime."""

import re
import warnings
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

from dxkit_onnx.standin import StandIn, UnsupportedError
from dxkit_onnx.standin.registry import COMPOSITES, OPERATORS
from tests.plugins.runtimes.onnx_graphs import MICROSOFT, as_tensors, model_of, node, session

PAGE = (Path(__file__).parents[3] / "docs/guides/onnx.md").read_text(encoding="utf-8")
SUPPORTED = {name for name in OPERATORS | COMPOSITES if not name.startswith("dxkit.")}
NOT_IN_ONNX = {name for name in SUPPORTED if "." in name} | {"SimplifiedLayerNormalization"}
WHY_LEFT_OUT = {
    "Refused: torch cannot compute with these types": [
        "*FLOAT8*",
        "*FLOAT4*",
        "*float4*",
        "*e4m3*",
        "*e5m2*",
        "*INT2*",
        "*int2",
        "*uint32*",
        "*uint64*",
        "*_ui64_*",
        "*_string*",
    ],
    "Refused: 4-bit integers come only from weights and `QuantizeLinear`": ["cast*_to_*INT4"],
    "Refused: sequences and optional values": [
        "identity_sequence",
        "identity_opt",
        "if_seq",
        "if_opt",
    ],
    "Refused: training mode": ["training_dropout*", "batchnorm_*_training_mode"],
    "Refused: caches, windows, capped scores, and scores as an output": [
        "attention*past*",
        "attention*nonpad*",
        "attention*padded_kv*",
        "attention*qk_matmul*",
        "attention*softcap*",
        "attention_3d_local_window",
        "attention_local_window",
        "attention_local_window_[!d]*",
        "attention_bidirectional_window",
    ],
    "Refused: the indices of the maxima": ["maxpool_with_argmax*"],
    "Refused: cropping": ["resize_tf_crop_and_resize*"],
    "Refused: these reductions": [
        "scatternd_max*",
        "scatternd_min*",
        "scatternd_multiply",
        "scatter*_mean*",
    ],
    "An error when run: torch has no such arithmetic on uint16": [
        "add_uint16",
        "sub_uint16",
        "div_uint16",
        "mod_uint16",
        "max_uint16",
        "min_uint16",
        "greater*_uint16",
        "less*_uint16",
        "bitwise_not_3d",
    ],
    "The reference rounds every step to bfloat16, so the last bit differs": ["attention*_bf16"],
    "Torch rounds a log-probability within 1e-7 of zero to zero": [
        "logsoftmax_small_log_probability_float[36]*"
    ],
    "The reference counts positions beyond the padding.": [
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    ],
}
LEFT_OUT = {pattern: why for why, patterns in WHY_LEFT_OUT.items() for pattern in patterns}


@pytest.fixture(scope="module")
def cases():
    """The reference cases that use only supported operators, by name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        everything = collect_testcases(None)
    return {
        case.name.removeprefix("test_"): case
        for case in everything
        if "_expanded" not in case.name
        and all(not one.domain and one.op_type in SUPPORTED for one in case.model.graph.node)
    }


def array(value):
    value = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    value = np.array(value)
    torch_lacks = {"bfloat16": np.float32, "int4": np.int8, "uint4": np.uint8}
    return value.astype(torch_lacks.get(value.dtype.name, value.dtype))


def check(case):
    stand_in = StandIn(case.model)
    for inputs, outputs in case.data_sets:
        feeds = as_tensors(dict(zip(stand_in.inputs, map(array, inputs), strict=True)))
        results = stand_in.run(feeds)
        for name, expected in zip(stand_in.outputs, map(array, outputs), strict=True):
            result = results[name].numpy()
            assert result.shape == expected.shape, case.name
            held_as_float = expected.dtype.itemsize <= 2 or "integer" in case.name
            assert result.dtype == expected.dtype or (held_as_float and result.dtype == "f4")
            exact = expected.dtype.kind != "f"
            rtol, atol = (0, 0) if exact else (case.rtol, case.atol)
            np.testing.assert_allclose(
                result.astype("f8"), expected.astype("f8"), rtol, atol, err_msg=case.name
            )


@pytest.mark.slow
@pytest.mark.parametrize("operator", sorted(SUPPORTED - NOT_IN_ONNX))
def test_an_operator_passes_its_reference_cases(cases, operator):
    own = [
        case
        for name, case in cases.items()
        if any(one.op_type == operator for one in case.model.graph.node)
        and not any(fnmatchcase(name, pattern) for pattern in LEFT_OUT)
    ]
    assert own
    for case in own:
        check(case)


@pytest.mark.slow
@pytest.mark.parametrize("pattern", LEFT_OUT)
def test_cases_are_left_out_only_for_the_reason_that_is_given(cases, pattern):
    matching = [case for name, case in cases.items() if fnmatchcase(name, pattern)]
    if not matching:
        pytest.skip("this version of onnx has no such case")
    for case in matching:
        if LEFT_OUT[pattern].startswith("Refused"):
            with pytest.raises(UnsupportedError):
                check(case)
        else:
            with pytest.raises((AssertionError, NotImplementedError, UnsupportedError)):
                check(case)


def test_the_docs_list_the_supported_operators():
    standard = re.search(r"^\| standard \| (.*) \|$", PAGE, re.MULTILINE)[1].split(", ")
    others = re.search(rf"^\| `{MICROSOFT}` \| (.*) \|$", PAGE, re.MULTILINE)[1].split(", ")
    assert {*standard, *(f"{MICROSOFT}.{name}" for name in others)} == SUPPORTED


RANDOM = np.random.default_rng(0)


def f(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def u8(*shape):
    return RANDOM.integers(0, 256, shape, "u1")


def i32(*shape, low=0, high=2):
    return RANDOM.integers(low, high, shape, "i4")


def scales(*shape):
    return RANDOM.uniform(0.002, 0.004, shape).astype("f4")


def grid(scale=0.0213, zero=121):
    return np.float32(scale), np.uint8(zero)


def case(operator, *inputs, outputs="y", **attributes):
    plain = operator.startswith(".")
    name = operator[1:] if plain else f"{MICROSOFT}.{operator}"
    return pytest.param(name, inputs, outputs, attributes, id=operator.strip("."))


IN, OUT, WEIGHTS = grid(), grid(0.0471, 99), grid(0.0031, 130)
BIAS = i32(4, low=-9000, high=9000)
TEXT, LENGTHS = f(2, 5, 8), np.int32([5, 3])
MASK = (np.arange(5) < LENGTHS[:, None]).astype("i4")
KERNELS = u8(4, 3, 3, 3), scales(4), np.full(4, 130, "u1")
WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
# A name that starts with a dot is in the standard domain.
AGAINST_ONNXRUNTIME = [
    case(".SimplifiedLayerNormalization", TEXT, f(8), epsilon=0.1),
    case(".QLinearConv", u8(2, 3, 6, 6), *IN, *KERNELS, *OUT, BIAS, **WINDOW),
    case(".QLinearMatMul", u8(2, 4, 4), *IN, u8(4, 4), scales(4), u8(4), *OUT),
    case(".MatMulInteger", u8(2, 4, 4), u8(4, 4), IN[1], u8(4)),
    case(".Softmax", TEXT, axis=1, opset=11),
    case(".Resize", f(1, 2, 10, 5), None, np.float32([1, 1, 0.7, 1.6]), mode="linear"),
    case(
        ".AveragePool",
        f(1, 1, 12, 12),
        kernel_shape=[3, 3],
        strides=[3, 3],
        dilations=[2, 2],
        ceil_mode=1,
        count_include_pad=1,
    ),
    case("Attention", TEXT, f(8, 24), f(24), LENGTHS, num_heads=2),
    case("Attention", TEXT, f(8, 24), f(24), np.int32([5, 4, 1, 0]), num_heads=2, scale=0.3),
    case("Attention", TEXT, f(8, 24), f(24), MASK, None, f(2, 2, 5, 5), num_heads=2),
    case(
        "Attention",
        TEXT,
        f(8, 20),
        f(20),
        num_heads=2,
        unidirectional=1,
        qkv_hidden_sizes=[8, 8, 4],
    ),
    case("BiasGelu", TEXT, f(8)),
    case("DequantizeLinear", u8(2, 4), scales(4), u8(4), axis=1),
    case("DynamicQuantizeMatMul", TEXT, u8(8, 4), scales(4), u8(4), f(4)),
    case(
        "EmbedLayerNormalization",
        *(i32(2, 5, high=9), i32(2, 5), f(9, 8), f(7, 8), f(2, 8), f(8), f(8), MASK),
        outputs="y lengths total",
    ),
    case("FastGelu", TEXT, f(8)),
    case("FusedConv", f(2, 3, 6, 6), f(4, 3, 3, 3), f(4), f(2, 4, 4, 4), activation="Relu"),
    case(
        "FusedConv", f(2, 3, 6, 6), f(4, 3, 3, 3), activation="Clip", activation_params=[0.0, 6.0]
    ),
    case(
        "FusedGemm", f(2, 3), f(4, 3), f(4), transB=1, activation="LeakyRelu", activation_alpha=0.3
    ),
    case("FusedMatMul", TEXT, f(2, 3, 8), transB=1, alpha=0.5),
    case("FusedMatMul", f(5, 2, 3, 4), f(5, 2, 3, 6), transA=1, transBatchA=1, transBatchB=1),
    case("Gelu", TEXT),
    case("MatMulIntegerToFloat", u8(2, 4, 4), u8(4, 4), IN[0], scales(4), IN[1], u8(4), f(4)),
    case("MatMulNBits", f(2, 40), u8(4, 3, 8), scales(4, 3), K=40, N=4, bits=4, block_size=16),
    case("MatMulNBits", f(2, 40), u8(4, 3, 8), scales(4, 3), u8(4, 2), K=40, N=4, block_size=16),
    case("MultiHeadAttention", f(2, 3, 8), TEXT, f(2, 5, 8), f(24), MASK, num_heads=2),
    case("NhwcMaxPool", u8(2, 6, 6, 3), **WINDOW),
    case(
        "QAttention",
        *(u8(2, 5, 8), u8(8, 24), f(24), IN[0], WEIGHTS[0], LENGTHS, IN[1], WEIGHTS[1]),
        num_heads=2,
    ),
    case("QGemm", u8(4, 4), *IN, u8(4, 4), scales(4), u8(4), BIAS, *OUT, transB=1, alpha=0.5),
    case("QGemm", u8(3, 2), *IN, u8(3, 4), *WEIGHTS, BIAS, transA=1),
    case("QLinearAdd", u8(2, 8), *IN, u8(8), *WEIGHTS, *OUT),
    case("QLinearAveragePool", u8(2, 3, 6, 6), *IN, *OUT, **WINDOW),
    case("QLinearConcat", *OUT, u8(2, 3), *IN, u8(2, 4), *WEIGHTS, axis=1),
    case("QLinearConv", u8(2, 6, 6, 3), *IN, *KERNELS, *OUT, BIAS, channels_last=1),
    case("QLinearGlobalAveragePool", u8(2, 3, 3, 4), *IN, *OUT, channels_last=1),
    case("QLinearLeakyRelu", u8(2, 8), *IN, *OUT, alpha=0.2),
    case("QLinearMul", u8(2, 8), *IN, u8(8), *IN, *OUT),
    case("QLinearSigmoid", u8(2, 8), *IN, *grid(1 / 256, 0)),
    case("QLinearSoftmax", u8(2, 3, 4), *IN, *grid(1 / 256, 0), axis=1, opset=13),
    case("QLinearSoftmax", u8(2, 3, 4), *IN, *grid(1 / 255, 0), opset=13),
    case("QLinearWhere", f(2, 8) > 0, u8(2, 8), *IN, u8(2, 8), *WEIGHTS, *OUT),
    case("QuantizeLinear", TEXT, *IN),
    case("QuickGelu", TEXT, alpha=1.5),
    case("SkipLayerNormalization", TEXT, f(2, 5, 8), f(8), f(8), f(8), outputs="y - - total"),
]


@pytest.mark.parametrize(("operator", "inputs", "outputs", "attributes"), AGAINST_ONNXRUNTIME)
def test_an_operator_agrees_with_onnxruntime(operator, inputs, outputs, attributes):
    attributes = dict(attributes)
    opset = 21 if "." in operator else attributes.pop("opset", 21)
    values = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = " ".join("-" if x is None else f"x{i}" for i, x in enumerate(inputs))
    fed = next(name for name, x in values.items() if x.ndim)
    feeds = {fed: values.pop(fed)}
    only = node(operator, names, outputs, **attributes)
    model = model_of([only], feeds, values, outputs.replace("-", ""), opset)
    results = StandIn(model).run(as_tensors(feeds)).values()
    for result, expected in zip(results, session(model).run(None, feeds), strict=True):
        expected = torch.from_numpy(expected).float()
        torch.testing.assert_close(result.float(), expected, rtol=1e-4, atol=1e-4)


def test_every_operator_without_reference_cases_is_compared_with_onnxruntime():
    assert {one.values[0] for one in AGAINST_ONNXRUNTIME} >= NOT_IN_ONNX
