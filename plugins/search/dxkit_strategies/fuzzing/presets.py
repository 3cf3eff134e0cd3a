from typing import Any


def tensorfuzz(eps: int = 32, noise: float = 16, threshold: float = 1.0) -> dict[str, Any]:
    """TensorFuzz (Odena et al. 2019): noise within a ball, going on from outputs that are new.

    For one model, add --oracle nan.

    eps: the most that a pixel may differ from its seed, in 8-bit levels.
    noise: the largest standard deviation of one mutation, in levels.
    threshold: how far outputs must lie from all earlier ones to be new.
    """
    return {
        "strategy": "fuzz:guide=coverage",
        "mutators": [f"noise:max={noise:g}"],
        "constraints": [f"linf:eps={eps}"],
        "criteria": [f"nearest:threshold={threshold:g}"],
    }


def deephunter() -> dict[str, Any]:
    """DeepHunter (Xie et al. 2019): chains of its eight mutators, guided by coverage.

    A model is at fault if it changes its answer. The paper's best guide is
    --criterion kmnc:k=1000, which needs --train.
    """
    return {
        "strategy": "fuzz:guide=coverage",
        "mutators": [
            "brightness",
            "contrast",
            "blur",
            "noise",
            "shift",
            "scale",
            "shear",
            "rotation",
        ],
        "constraints": ["chain"],
        "oracle": "changed",
    }


def dlfuzz(
    aim: str = "all", count: int = 10, weight: float = 1.0, s: float = 5.0, t: float = 0.25
) -> dict[str, Any]:
    """DLFuzz (Guo et al. 2018): ascend the runners-up and chosen neurons of one model.

    aim: neurons covered `often` or `rarely`, those with heavy `weights`, those near the
      `threshold`, or some of `all` four.
    count: how many neurons.
    weight: of the neurons' term.
    s: the step, in 8-bit levels.
    t: the threshold of neuron coverage.
    """
    return {
        "strategy": f"requeue:step={s:g}",
        "objectives": [f"dlfuzz:aim={aim},count={count},weight={weight:g}"],
        "criteria": [f"nc:threshold={t:g}"],
        "oracle": "changed",
    }
