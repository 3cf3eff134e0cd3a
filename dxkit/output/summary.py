"""A run's figures, for a person."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from dxkit.output.words import counted, coverage_text, quoted, text_table
from dxkit.registry import Registry

_ENDINGS = {
    "time": "The time ran out before every seed was searched.",
    "coverage": "Stopped at the coverage that was asked for.",
    "plateau": "Stopped short of the coverage that was asked for: a whole round added none.",
    "abandoned": "The strategy stopped before every seed was searched.",
    "interrupted": "The run is not finished.",
}
_NO_VOTE = "Of two models, the one that changed its answer need not be the one that is wrong."
_DROPPED = {
    "no_fault": "showed no fault once stored and run through every model",
    "near_tie": "lay too near a tie to hold on another machine",
    "outside_constraint": "lay outside the constraint",
    "referee": "changed the referee's answer",
    "repeated": "came from a seed that had its finding already",
}


def summary_text(summary: Mapping[str, Any], header: Mapping[str, Any]) -> str:
    parts = [_headline(summary, header["settings"]["referee"] is not None)]
    if len(summary["findings_by_constraint"]) > 1:
        counts = summary["findings_by_constraint"].items()
        parts.append(text_table([["constraint", "findings"], *([c, f"{n:,}"] for c, n in counts)]))
    parts.append(_models(summary, summary["units"]))
    if faults := [fault for fault in summary["top_faults"] if fault["model"]]:
        rows = [
            [f"{f['model']}: {f['before']} -> {f['after']}", f"{f['findings']:,}"] for f in faults
        ]
        two = len(summary["at_fault"]) == 2
        title = "commonest changes" if two else "commonest faults"
        parts.append(text_table([[title, "findings"], *rows]) + f"\n{_NO_VOTE}" * two)
    parts.append(_next_steps(summary, header["models"]))
    return "\n\n".join(part for part in parts if part)


def _headline(summary: Mapping[str, Any], refereed: bool) -> str:
    reached = f"{summary['screened']:,} of " * (summary["screened"] < summary["seeds"])
    lines = [
        *_on_real_inputs(summary),
        f"{counted(summary['findings'], 'confirmed finding')} from "
        f"{reached}{counted(summary['seeds'], 'seed')} in {summary['seconds']:.1f} s, showing "
        f"{counted(summary['distinct_faults'], 'distinct fault')}.",
    ]
    if count := summary["kept"]:
        lines.append(f"Kept for the coverage that they add: {counted(count, 'input')}.")
    if count := summary["skipped"]:
        lines.append(f"Skipped: {counted(count, 'input')} that could not be read.")
    if count := summary["out_of_scope"]:
        why = "that the oracle does not ask about" + ", or the referee answers otherwise" * refereed
        lines.append(f"Left out: {counted(count, 'seed')} {why}.")
    if dropped := [f"{n:,} {_DROPPED[why]}" for why, n in summary["dropped"].items() if n]:
        lines += textwrap.wrap(f"Candidates dropped: {'; '.join(dropped)}.", 100)
    if model := summary["unsteady_model"]:
        lines.append(f"These findings may not hold: {model} gave other outputs for the same input.")
    if summary["ending"] in _ENDINGS:
        lines.append(_ENDINGS[summary["ending"]])
    return "\n".join([*lines, *textwrap.wrap(summary["caveat"], 100)])


def _on_real_inputs(summary: Mapping[str, Any]) -> list[str]:
    """What happens on the user's own data matters more than what a search made up."""
    if not (count := summary["already_disagree"]):
        return []
    what = (
        "The models already disagree" if len(summary["at_fault"]) > 1 else "A fault already shows"
    )
    seen = summary["screened"]
    text = f"{what} on {count:,} of your {counted(seen, 'input')} ({count / seen:.1%})"
    return [f"{text}, before any change.", "Those are set apart, and not searched."]


def _models(summary: Mapping[str, Any], units: Mapping[str, str]) -> str:
    counts = {"changed its answer": summary["at_fault"], "odd one out": summary["odd_one_out"]}
    counts = {title: column for title, column in counts.items() if any(column.values())}
    units = units if any(summary["coverage"].values()) else {}
    if not counts and not units:
        return ""
    added = "all stored" if summary["kept"] else "with findings"
    rows = [["model", *counts, *(f"{spec}: seeds -> {added}" for spec in units)]]
    for model in summary["at_fault"]:
        rows.append([model, *(f"{column[model]:,}" for column in counts.values())])
        for spec, unit in units.items():
            if not summary["coverage"][model]:
                rows[-1].append("it has no neurons")
                continue
            values = (summary[key][model][spec] for key in ("seed_coverage", "coverage"))
            rows[-1].append(" -> ".join(coverage_text(value, unit) for value in values))
    return text_table(rows)


def _on_what_was_dropped(summary: Mapping[str, Any]) -> list[str]:
    """More steps would not help, if candidates were found and nearly all of them dropped."""
    cures = {
        "near_tie": "Most faults were dropped as near ties. If the models round less than their "
        "option tolerance assumes, lower it: -m MODEL,tolerance=1e-6.",
        "outside_constraint": "Most faults lay outside the constraint once they were stored. Check "
        "that the constraint's step and its contains agree, after the domain's rounding.",
        "referee": "Most faults also changed the referee's answer. Try a narrower --constraint.",
    }
    reason = max(cures, key=summary["dropped"].get)
    return textwrap.wrap(cures[reason], 100) * (
        summary["dropped"][reason] > 20 * summary["findings"]
    )


def _next_steps(summary: Mapping[str, Any], models: Sequence[Mapping[str, Any]]) -> str:
    run = quoted(summary["run"])
    commands = []
    if summary["ending"] in ("time", "abandoned", "interrupted"):
        commands.append((f"dxkit run --out {run} --resume", "search the rest"))
    if summary["findings"]:
        destination = quoted(f"{summary['run']}/findings")
        offered = (entry.component for entry in Registry().entries if entry.kind == "command")
        commands += [(f"dxkit {one.name} {run}", one.next_step) for one in offered if one.next_step]
        commands.append((f"dxkit export {run} {destination}", "write the findings as files"))
        commands.append((f"dxkit replay {run}", "check them again"))
    if summary["kept"]:
        destination = quoted(f"{summary['run']}/kept")
        commands.append((f"dxkit export {run} {destination} --kept", "write the kept inputs"))
    if commands and summary["already_disagree"]:
        export = f"dxkit export {run} {quoted(summary['run'] + '/set-apart')} --set-apart"
        commands.insert(0, (export, "write the real inputs that were set apart"))
    advice = _on_what_was_dropped(summary)
    if commands:
        width = max(len(command) for command, _ in commands)
        return "\n".join(
            [*advice, "Next:", *(f"  {one:<{width}}  # {why}" for one, why in commands)]
        )
    if len(models) > 1 and all(model["sample"] == models[0]["sample"] for model in models):
        return (
            "The models give identical outputs, so they look like the same model. If they should "
            "differ, check what each -m names."
        )
    if advice:
        return "\n".join(advice)
    if summary["ending"] == "coverage":
        return "Next: ask for a higher --until-coverage, or leave it out to search every seed."
    if summary["already_disagree"] == summary["seeds"]:
        return "Next: check that the models share their preprocessing and their order of classes."
    if all(model["width"] == 1 and model["kind"] == "logits" for model in models):
        return (
            "Next: if the models are regressions, name an --oracle for those (`dxkit list "
            "oracles`). If not, try more --steps, more seeds or a wider --constraint."
        )
    return "Next: try more --steps, more seeds or a wider --constraint (`dxkit list constraints`)."
