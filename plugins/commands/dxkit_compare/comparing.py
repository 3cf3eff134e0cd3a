"""What `dxkit compare` finds out, step by step."""

import logging
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from os import PathLike
from typing import Any

import torch

import dxkit
from dxkit import tools
from dxkit.protocols import Case
from dxkit_compare import advice, checks, variations
from dxkit_compare.folder import claimed, remove_earlier
from dxkit_compare.hints import lost_preprocessing
from dxkit_compare.layers import MOST_INPUTS, Layers, compare_layers
from dxkit_compare.limits import Clock, Given, Limits
from dxkit_compare.nearby import constraints_for
from dxkit_compare.own_checks import own_check
from dxkit_compare.pair import Pair, Seen
from dxkit_compare.rankings import rankings_of
from dxkit_compare.real import Real, default_stride, on_real_inputs
from dxkit_compare.results import Check, Comparison, RealTrial, Trial
from dxkit_compare.searching import WorstCase
from dxkit_compare.segments import find_segments
from dxkit_compare.transcripts import word_errors_of

log = logging.getLogger("dxkit.compare")


def compare(
    old: Any,
    new: Any,
    seeds: Any = None,
    *,
    tolerance: float | None = None,
    max_flips: float | None = None,
    max_accuracy_drop: float | None = None,
    ignore_outputs: Collection[str] | str = (),
    labels: Any = None,
    out: str | PathLike[str] | None = None,
    domain: Any = None,
    limit: int | None = None,
    device: str | None = None,
    **search: Any,
) -> Comparison:
    """`search` is as for `dxkit.run`: `constraints`, `steps`, `time`, `overwrite` and so on."""
    given = Given(tolerance, max_flips, max_accuracy_drop)
    out = tools.as_path(out) if out else None
    reads = [old, new, seeds, labels, domain, search.get("constraints"), search.get("train")]
    clock, shared = Clock(), {"domain": domain, "labels": labels, "limit": limit, "device": device}
    if check := own_check(
        old, new, vars(given) | shared | search | {"ignore_outputs": ignore_outputs}
    ):
        return check(seeds)
    with (
        claimed(out, bool(search.get("overwrite"))) if out else nullcontext(),
        torch.inference_mode(False),
        torch.enable_grad(),
        tools.watchdog(),
    ):
        paths = [one for one in reads if isinstance(one, str | PathLike)]
        try:
            exam = tools.examine([old, new], seeds, every_output=True, **shared)
        except tools.BatchSizeError as error:
            if error.pair is None:
                raise
            if out:
                remove_earlier(out, reads)
            failed = [Check("every input", "failed", str(error))]
            return _uncompared(error.pair, Limits(given, "float32"), failed, paths)
        pair = Pair(
            exam, given, [ignore_outputs] if isinstance(ignore_outputs, str) else ignore_outputs
        )
        if out:
            remove_earlier(out, reads)
        worst = WorstCase(exam, pair, clock, seeds, shared | search, out)
        return _compared(exam, pair, worst, paths)


def assert_faithful(old: Any, new: Any, seeds: Any = None, **options: Any) -> Comparison:
    """For tests: raise `AssertionError`, with the summary, unless `compare` passes the copy."""
    __tracebackhide__ = True
    if not (found := compare(old, new, seeds, **options)):
        raise AssertionError(f"{found.verdict.upper()}: {found.reasons[0]}\n\n{found}")
    return found


def _compared(exam: tools.Examination, pair: Pair, worst: WorstCase, reads: Any) -> Comparison:
    chosen, clock = dict(worst.settings), worst.clock
    progress = bool(chosen.pop("progress", False))
    settings = exam.settings(
        **{k: v for k, v in chosen.items() if k not in ("overwrite", "resume")}
    )
    clock.seconds, size = settings["time"], settings["batch_size"] or exam.batch_size
    nearby, not_tested = constraints_for(exam, settings, named=bool(chosen.get("constraints")))

    every = settings["every"] or (1 if settings["limit"] else default_stride(exam, pair))
    if (real := on_real_inputs(exam, pair, every, size, clock, progress)) is None:
        return _unmatched(pair, reads)
    limits, tolerance = pair.limits, pair.limits.tolerance
    _require_what_limits_need(real, limits.given)
    done = [*checks.of_declarations(pair), *checks.of_real_inputs(real, pair, limits)]

    some = min(max(exam.batch_size // 2, variations.FEW), variations.SEEDS)
    varied = variations.Variations(pair, exam.case(real.shuffled[:some]), size, clock)
    if _failed(done):  # They would only fail again.
        varied.not_tested.append("Variations of your inputs, since a check had failed.")
    else:
        with clock.showing("Variations", progress):
            varied.run(exam, nearby, real.missing)
    judged = [(one, *checks.of_variation(one, pair, limits)) for one in varied.tried]
    done += [check for one, _, check in judged if one.decides]
    hints = [
        f"{check.detail} None of your inputs is like that, so the verdict ignores it. If such "
        "inputs occur, add some."
        for one, variation, check in judged
        if not (one.decides or variation.passed or _failed(done))
    ]

    decides = limits.every_input and not limits.by_answers
    unfinished = clock.cut_short
    if nearby and not real.failure and (worst.out or not _failed(done)):
        with clock.showing("Searching for the worst case", progress):
            worst.run(nearby, real, settings["steps"], decides, tolerance)
    search = worst.trial(real.trial.flips is not None)
    if decides and worst.found:
        done.append(checks.of_search(search.gap, tolerance))
    if worst.error and decides:
        done.append(Check("whole search", "inconclusive", worst.error))
    elif worst.error:
        not_tested.append(worst.error)
    if unfinished or (decides and worst.unfinished):
        done.append(_out_of_time(real))

    others = [(one.case, one.seen) for one in varied.tried if one.seen and one.decides]
    others += worst.found
    identical = all(seen.equal.all() for seen in (real.seen, *(seen for _, seen in others)))
    verdict, reasons = checks.verdict_of(done, identical and not pair.matching.ignored)
    layers = Layers("were not compared: the time ran out")
    if real.failure:
        layers = Layers("")
    elif not clock.stops():
        telling = _most_telling(exam, real, others if verdict == "different" else [], tolerance)
        layers = compare_layers(pair.old, pair.new, telling.seeds, telling.further)
        if verdict == "different" and (lost := lost_preprocessing(pair, telling)):
            log.warning("%s", lost)
            hints.append(lost)
        elif verdict == "different":
            hints += advice.after_a_difference(real, pair, limits, telling)
    has_answers = real.trial.flips is not None
    return Comparison(
        old=str(pair.old.model.name),
        new=str(pair.new.model.name),
        precision=pair.precision,
        tolerance=tolerance,
        real=real.trial,
        search=search,
        gap=max(real.trial.gap, search.gap, *(seen.gaps.max().item() for _, seen in others)),
        layers=layers.gaps,
        first_layer=layers.first if verdict == "different" else None,
        verdict=verdict,
        cut_short=clock.cut_short,
        runs=worst.runs,
        outputs=real.outputs,
        variations=[variation for one, variation, _ in judged if one.decides],
        segments=[] if clock.stops() else find_segments(real.answers, classes=has_answers),
        checks=done,
        reasons=reasons,
        not_tested=[
            *advice.not_tested(real, pair, limits),
            *(*varied.not_tested, *not_tested, *worst.not_tested),
        ],
        advice=hints,
        searched=bool(worst.found),
        search_decides=decides,
        layer_note=layers.note if verdict == "different" else layers.under_a_pass,
        rankings=rankings_of(real.answers, real.seen.parts[0].scores),
        word_errors=word_errors_of(real.answers, pair.measures[0].old),
        answers=real.answers,
        reads=reads,
    )


def _unmatched(pair: Pair, reads: Any) -> Comparison:
    done = list(checks.of_declarations(pair))
    if all(one.status == "passed" for one in done):
        done.append(Check("outputs", "failed", "The shapes of the outputs differ in every batch."))
    names = str(pair.old.model.name), str(pair.new.model.name)
    return _uncompared(names, pair.limits, done, reads)


def _uncompared(
    names: tuple[str, str], limits: Limits, done: list[Check], reads: Any
) -> Comparison:
    verdict, reasons = checks.verdict_of(done, identical=False)
    trials = RealTrial(0, None, None, 0.0), Trial(0, None, None, 0.0)
    return Comparison(
        *(*names, limits.precision, limits.tolerance, *trials),
        gap=0.0,
        layers=[],
        first_layer=None,
        verdict=verdict,
        cut_short=False,
        runs={},
        checks=done,
        reasons=reasons,
        searched=False,
        reads=reads,
    )


def _failed(done: Sequence[Check]) -> bool:
    return any(one.status == "failed" for one in done)


def _out_of_time(real: Real) -> Check:
    left = real.planned - real.trial.inputs
    what = f"with {left:,} of your inputs unchecked" if left else "before every check was done"
    cure = "Give it more --time, or fewer inputs with --limit."
    return Check("time", "inconclusive", f"The time ran out {what}. {cure}")


def _require_what_limits_need(real: Real, given: Given) -> None:
    if given.max_flips is not None and real.trial.flips is None:
        raise dxkit.InputError(
            "--max-flips counts changed answers, but these models give plain values, not classes. "
            "Use --tolerance; or, for a classifier, write the old model as OLD,outputs=logits."
        )
    if given.max_accuracy_drop is not None and real.trial.accuracy is None:
        raise dxkit.InputError(
            "--max-accuracy-drop needs classifiers, and the inputs' labels. Add --labels PATH."
        )


def _most_telling(
    exam: tools.Examination, real: Real, others: Sequence[tuple[Case, Seen]], tolerance: float
) -> Case:
    """The real inputs with the widest gaps; or made-up ones, if only those show a fault."""
    case = exam.case(
        real.answers.index[real.seen.gaps.argsort(descending=True)[:MOST_INPUTS]].tolist()
    )
    alike = [one for one in others if one[0].seeds.shape[1:] == case.seeds.shape[1:]]
    if real.trial.gap > tolerance or not alike:
        return case
    made_up, seen = max(alike, key=lambda one: one[1].gaps.max().item())
    if seen.gaps.max() <= tolerance:
        return case
    widest = made_up[seen.gaps.argsort(descending=True)[: MOST_INPUTS // 2]]
    return (widest + case)[:MOST_INPUTS]
