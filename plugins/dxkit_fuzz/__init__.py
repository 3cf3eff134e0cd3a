"""Fuzzing, and the baselines."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_strategies() -> Iterator[dxkit.Component]:
    for name, target, summary in (
        ("fuzz", "fuzz:Fuzz", "Random mutations, guided by coverage and outputs. No gradients."),
        ("requeue", "requeue:Requeue", "Short ascents, from inputs that added coverage."),
        ("random", "baselines:Random", "A baseline: random inputs within the constraint."),
        ("pgd", "baselines:Pgd", "A baseline: plain PGD against one model."),
    ):
        yield dxkit.Component(name, f"dxkit_fuzz.{target}", summary)


@dxkit.hookimpl
def dxkit_presets() -> Iterator[dxkit.Component]:
    for name, summary in (
        ("tensorfuzz", "Fuzz with noise, guided by outputs unlike any before."),
        ("deephunter", "Fuzz with chains of image mutators, guided by coverage."),
        ("dlfuzz", "Ascend one model's runners-up and chosen neurons."),
    ):
        yield dxkit.Component(name, f"dxkit_fuzz.presets:{name}", summary)
