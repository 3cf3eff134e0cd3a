"""What `dxkit compare` finds out."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

import dxkit
from dxkit import tools
from dxkit_compare.gap import Gap
from dxkit_compare.layers import LayerGap, layer_gaps
from dxkit_compare.widest import Widest

log = logging.getLogger("dxkit.compare")

# For each precision, with room above the widest gap that faithful copies were driven to.
TOLERANCES = {"float64": 1e-5, "float32": 1e-5, "float16": 0.01, "bfloat16": 0.1, "int8": 0.25}
LIMIT = 500


@dataclass(frozen=True)
class Trial:
    """Of `inputs`, `flips` got different answers; `ties` of those had a tolerable gap.

    `flips` and `ties` are `None` for a regression. `gap` is the widest.
    """

    inputs: int
    flips: int | None
    ties: int | None
    gap: float


@dataclass(frozen=True)
class Comparison:
    """`real` is of the seeds, and `search` of inputs near them. `runs` holds the findings."""

    old: str
    new: str
    precision: str
    tolerance: float
    real: Trial
    search: Trial
    gap: float
    layers: list[LayerGap]
    first_layer: LayerGap | None
    verdict: Literal["identical", "faithful", "different"]
    cut_short: bool
    runs: dict[str, str]


def compare(
    old: Any,
    new: Any,
    seeds: Any,
    *,
    tolerance: float | None = None,
    out: str | PathLike[str] | None = None,
    domain: Any = None,
    limit: int | None = None,
    device: str | None = None,
    **search: Any,
) -> Comparison:
    """`search` goes to `dxkit.run`: `constraints`, `steps`, `time`, `overwrite` and so on."""
    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise dxkit.InputError(f"--tolerance must be a share, such as 0.01, not {tolerance}.")
    if out and not search.get("overwrite") and any(Path(out).glob("*/run.sqlite")):
        raise dxkit.InputError(f"{out} holds runs. Add --overwrite, or choose another --out.")
    shared: dict[str, Any] = {"domain": domain, "limit": limit, "device": device}
    exam = tools.examine([old, new], seeds, **shared)
    precision = max((one.precision for one in exam.models.values()), key=TOLERANCES.__getitem__)
    tolerance = TOLERANCES[precision] if tolerance is None else tolerance
    gap, flip = Gap(tolerance), _flip_oracle(exam)
    gap.prepare(exam.setup)
    # The first of a folder may all be of one class.
    shared["every"] = search.pop("every", None) or (1 if limit else -(-exam.count // LIMIT))
    real, worst = _on_real_data(exam, shared["every"], gap, flip)

    runs = {}
    with tempfile.TemporaryDirectory() as scratch:

        def searched(name: str, **settings: Any) -> dxkit.Run:
            folder = Path(out or scratch) / name
            settings = shared | search | settings
            run = dxkit.run([old, new], seeds, out=folder, criteria=[], **settings)
            runs[name] = str(folder)
            return run

        widest = Widest()
        run = searched(
            "gaps", oracle=f"gap:tolerance={tolerance!r},spread={gap.spread!r}", strategy=widest
        )
        cut_short = run.summary()["ending"] == "time"
        found = Trial(real.inputs, None, None, widest.gap)
        if flip and exam.setup.differentiable:
            flips = list(searched("flips", oracle=flip))
            gaps = [
                gap.widest({k: torch.tensor(v)[None] for k, v in one.outputs.items()}).item()
                for one in flips
            ]
            ties = sum(one <= tolerance for one in gaps)
            found = replace(found, flips=len(flips), ties=ties, gap=max([found.gap, *gaps]))

    overall = max(real.gap, found.gap)
    worst = worst if widest.inputs is None or real.gap > widest.gap else widest.inputs
    old_name, new_name = exam.models
    layers = layer_gaps(exam.models[old_name], exam.models[new_name], worst)
    if overall > tolerance:
        _warn_of_lost_options(exam, gap, worst)
    parted = (one for one in layers if one.gap > tolerance)
    return Comparison(
        old=old_name,
        new=new_name,
        precision=precision,
        tolerance=tolerance,
        real=real,
        search=found,
        gap=overall,
        layers=layers,
        first_layer=next(parted, None) if overall > tolerance else None,
        verdict="different" if overall > tolerance else "faithful" if overall else "identical",
        cut_short=cut_short,
        runs=runs if out else {},
    )


def _warn_of_lost_options(exam: tools.Examination, gap: Gap, inputs: Tensor) -> None:
    """If the copy agrees once it is given the first model's preprocessing."""
    old, new = (one.model for one in exam.models.values())
    options = {key: getattr(old, key) for key in ("size", "bgr", "range", "mean", "std")}
    if lost := {key: value for key, value in options.items() if value and not getattr(new, key)}:
        with suppress(Exception), torch.no_grad():  # It may well refuse another size.
            pairs = zip((old, replace(new, **lost)), exam.setup.kinds.items(), strict=True)
            outputs = {}
            for model, (name, kind) in pairs:
                output = model(inputs.to(model.device)).cpu()
                outputs[name] = output.log() if kind == "probabilities" else output
            if gap.widest(outputs).max() <= gap.tolerance:
                log.warning(
                    "%s agrees once it also has the %s of %s. Options belong to one model: repeat "
                    "them after its name.",
                    *(new.name, " and ".join(lost), old.name),
                )


def _flip_oracle(exam: tools.Examination) -> str | None:
    kinds = set(exam.setup.kinds.values())
    several = all(output.shape[1] > 1 for output in exam.setup.sample.outputs.values())
    if "values" in kinds:
        return None
    return "multilabel" if "sigmoid" in kinds and several else "label"


def _on_real_data(
    exam: tools.Examination, every: int, gap: Gap, flip: str | None
) -> tuple[Trial, Tensor]:
    """Also sets the gap's size, and gives the seed on which it is widest."""
    # Without the seeds themselves, which may be large.
    light = [replace(case, seeds=case.index) for case in exam.cases(every)]
    case = sum(light[1:], light[0])
    gap.spread = gap.typical_spread(case.outputs)
    gaps = gap.widest(case.outputs)
    trial = Trial(len(case), None, None, gaps.max().item())
    if flip:
        oracle = tools.make("oracle", "multilabel" if flip == "multilabel" else "label")
        oracle.prepare(exam.setup)
        flips = oracle.judge(case.outputs, case)
        trial = replace(
            trial, flips=int(flips.sum()), ties=int((gaps[flips] <= gap.tolerance).sum())
        )
    return trial, exam.seeds([int(case.index[gaps.argmax()])])
