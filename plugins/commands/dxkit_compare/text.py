"""A comparison, for a person."""

import dxkit
from dxkit import tools
from dxkit_compare.comparing import Comparison, Trial


def comparison_text(found: Comparison) -> str:
    rows = [
        ("real inputs", _trial(found.real, f"of {found.real.inputs:,} seeds")),
        ("search", _search(found)),
        ("tolerance", f"{found.tolerance:.3g}, for {found.precision}"),
        ("layers", _layers(found)),
    ]
    lines = [f"{found.new} against {found.old}", *(f"  {title:<13}{text}" for title, text in rows)]
    lines += [
        "  A gap is the largest difference in an output, as a share of the outputs' spread.",
        "",
    ]
    if found.cut_short:
        lines.append("The time ran out before every seed was searched.")
    lines.append(_verdict(found))
    for name, folder in found.runs.items():
        run, export = dxkit.Run(folder).summary(), f"dxkit export {tools.quoted(folder)}"
        if run["already_disagree"]:
            seeds = tools.quoted(f"{folder}/set-apart")
            lines.append(f"  {export} {seeds} --set-apart  # the {name} on real inputs")
        if run["findings"]:
            lines.append(f"  {export} {tools.quoted(f'{folder}/findings')}  # the {name} found")
    return "\n".join(lines)


def _trial(trial: Trial, among: str) -> str:
    gap = f"widest gap {trial.gap:.3g}"
    if trial.flips is None:
        return gap
    ties = f" ({trial.ties:,} within the tolerance: ties)" if trial.flips else ""
    return f"answers differ on {trial.flips:,} {among}{ties}; {gap}"


def _search(found: Comparison) -> str:
    text = _trial(found.search, "inputs near them")
    if found.real.gap > found.tolerance and not found.search.gap:
        return "not needed: the seeds are past the tolerance as they are"
    return text


def _layers(found: Comparison) -> str:
    if not found.layers:
        return "do not correspond, or cannot be read"
    if (first := found.first_layer) is not None:
        names = first.old if first.old == first.new else f"{first.old} / {first.new}"
        place = f"{found.layers.index(first) + 1} of {len(found.layers)}"
        return f"first differ at {names} ({place}), by {first.gap:.3g}"
    if found.verdict == "different":
        return f"all {len(found.layers)} agree, so they differ after {found.layers[-1].old}"
    return f"{len(found.layers)} correspond; widest gap {max(one.gap for one in found.layers):.3g}"


def _verdict(found: Comparison) -> str:
    if found.verdict == "identical":
        return "IDENTICAL: no input gave any difference. If they should differ, check the names."
    if found.verdict == "faithful":
        return f"FAITHFUL: the widest gap found, {found.gap:.3g}, is within the tolerance."
    return (
        f"DIFFERENT: the gap reaches {found.gap:.3g}, past the tolerance of {found.tolerance:.3g}."
    )
