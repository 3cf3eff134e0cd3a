"""A comparison, for a person: real inputs first, and the verdict last."""

import textwrap
from collections.abc import Iterator

import dxkit
from dxkit import tools
from dxkit_compare.results import Comparison, OutputError, RealTrial
from dxkit_compare.segments import segment_text

WIDTH, INDENT = 100, 15


def comparison_text(found: Comparison) -> str:
    rows = {
        "real inputs": [_real(found.real)],
        "accuracy": list(_accuracy(found.real)),
        "outputs": [_output(one) for one in found.outputs],
        "most differ": [segment_text(one) for one in found.segments],
        "variations": list(_variations(found)),
        "layers": [found.layer_note],
        "search": [_search(found)],
        "tolerance": [
            f"{found.tolerance:.3g}, for {found.precision}. A gap is the largest difference in an "
            "output, as a share of its spread."
        ],
        "not tested": found.not_tested,
        "advice": found.advice,
    }
    lines = [f"{found.new} against {found.old}"]
    for title, texts in rows.items():
        for number, text in enumerate(texts):
            lines += _wrapped(f"  {title * (not number)}".ljust(INDENT), text)
    lines += [*_exports(found), "", f"{found.verdict.upper()}: {found.reasons[0]}"]
    # A broken copy fails most variations too, and those are listed above.
    varied = {one.detail for one in found.checks if one.name in _names(found)}
    return "\n".join([*lines, *(f"  {one}" for one in found.reasons[1:] if one not in varied)])


def _names(found: Comparison) -> set[str]:
    return {one.name for one in found.variations}


def _wrapped(start: str, text: str) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, start, " " * (INDENT + 2))
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    return wrapper.wrap(text)


def _real(real: RealTrial) -> str:
    if real.flips is None or real.flip_interval is None:
        return f"widest gap {real.gap:.3g} on {real.inputs:,} seeds"
    low, high = real.flip_interval
    return (
        f"answers differ on {real.flips:,} of {real.inputs:,} seeds: {real.flip_rate:.1%} "
        f"(95% interval {low:.1%} to {high:.1%}){_ties(real.ties)}"
    )


def _ties(count: int | None) -> str:
    return "" if not count else "; 1 is a tie" if count == 1 else f"; {count:,} are ties"


def _accuracy(real: RealTrial) -> Iterator[str]:
    if one := real.accuracy:
        change, high, low = (0 - 100 * drop for drop in (one.drop, *one.drop_interval))
        yield (
            f"{one.old:.1%} -> {one.new:.1%}: {change:+.1f} points "
            f"(95% interval {low:+.1f} to {high:+.1f})"
        )


def _output(one: OutputError) -> str:
    name = one.new_name if one.name.isdigit() and not one.new_name.isdigit() else one.name
    return (
        f"{name} ({one.kind}): error in {one.measure} {one.mean:.2g} on average, "
        f"{one.largest:.2g} at most; gap {one.gap:.2g}"
    ) + "".join(f"; {figure}" for figure in further_figures(one))


def further_figures(one: OutputError) -> Iterator[str]:
    if one.kl_divergence is not None:
        yield f"KL divergence {one.kl_divergence:.2g} on average"
    if one.neighbours_kept is not None:
        yield f"{one.neighbours_kept:.1%} of each seed's {one.neighbours} nearest neighbours stay"


def _variations(found: Comparison) -> Iterator[str]:
    if failed := [one for one in found.variations if not one.passed]:
        figures = (
            f"{one.name} ({'error' if one.error else f'gap {one.gap:.2g}'})" for one in failed
        )
        yield f"failed: {'; '.join(figures)}"
    if passed := [one.name for one in found.variations if one.passed]:
        yield f"passed: {'; '.join(passed)}"


def _search(found: Comparison) -> str:
    search = found.search
    if not found.searched:
        return "not needed" if found.verdict == "different" else "not done"
    text = f"widest gap {search.gap:.3g} near {search.inputs:,} seeds"
    if search.flips is not None:
        text += f"; answers differ near {search.flips:,}{_ties(search.ties)}"
    text += "; the time ran out" * found.cut_short
    return text + ". This does not decide the verdict." * (not found.search_decides)


def _exports(found: Comparison) -> Iterator[str]:
    summaries = {name: dxkit.Run(folder).summary() for name, folder in found.runs.items()}
    for key, where, what in (
        ("already_disagree", "set-apart", "on real inputs"),
        ("findings", "findings", "found"),
    ):
        for name, folder in found.runs.items():
            if summaries[name][key]:
                paths = f"{tools.quoted(folder)} {tools.quoted(f'{folder}/{where}')}"
                flag = " --set-apart" * (key != "findings")
                yield f"  dxkit export {paths}{flag}  # the {name} {what}"
