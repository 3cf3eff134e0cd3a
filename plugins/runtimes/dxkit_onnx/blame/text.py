"""The result, for people."""

import json
import re

from dxkit import tools
from dxkit_onnx.blame.results import Blame, Disagreement

_SHOWN = 8


def blame_text(result: Blame) -> str:
    kept = set(result.keep_float)
    shown = [one for at, one in enumerate(result.nodes) if at < _SHOWN or one.name in kept]
    ranks = [["node", "operator", "share", "error alone", ""]] + [
        [
            one.name,
            one.operator,
            f"{one.score:.1%}",
            f"{one.error:.3f}",
            "keep" * (one.name in kept),
        ]
        for one in shown
    ]
    checks = [["", "flips", "error", "size"], _row("NEW", result.before)]
    if kept:
        checks.append(_row(f"with {len(kept)} in float", result.after))
    checks.append(["OLD", "", "", _size(result.float_bytes)])
    if result.before.flip_rate is None:
        checks = [[name, *rest] for name, _, *rest in checks]
    hint = " For a regression, add outputs=values." * (result.before.flip_rate is not None)
    parts = [
        f"Compared: {'; '.join(result.outputs)}.{hint}",
        f"Of {len(result.nodes)} quantised nodes ({result.format}), these cause the most "
        f"disagreement on {result.chosen_on} seeds:\n{tools.text_table(ranks)}",
        f"Checked on {result.checked_on} other seeds:\n{tools.text_table(checks)}",
        _advice(result),
        "\n".join(f"Note: {note}" for note in result.notes),
    ]
    return re.sub(" +\n", "\n", "\n\n".join(filter(None, parts)))


def _advice(result: Blame) -> str:
    lines = []
    if result.keep_float:
        growth = result.after.bytes - result.before.bytes
        cost = f"adds {_size(growth)}" if growth > 0 else "adds nothing"
        names = json.dumps(result.nodes_to_exclude, ensure_ascii=False)
        lines += [
            f"Quantise again as before, excluding these too. That {cost} to the file.",
            f"  nodes_to_exclude={names}",
        ]
    elif result.holds:
        lines.append(
            f"Nothing needs keeping in float: the error is within {result.max_error:g}, and no "
            "node stands out.\nTo get closer to OLD, give a lower --max-error."
        )
    if not result.holds:
        lines.append(
            f"The check FAILED: on the other seeds, the error is over {result.max_error:g}. "
            "Give more seeds, or a lower --max-error."
        )
    return "\n".join(lines)


def _row(title: str, found: Disagreement) -> list[str]:
    return [title, f"{found.flip_rate or 0:.1%}", f"{found.error:.3f}", _size(found.bytes)]


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"
