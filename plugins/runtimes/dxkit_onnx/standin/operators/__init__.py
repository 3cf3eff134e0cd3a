"""The operators, by family. Importing a family registers it."""

from dxkit_onnx.standin.operators import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    control,
    convolution,
    fused,
    indexing,
    normalisation,
    quantisation,
    quantised,
    reductions,
    resize,
    shapes,
)
