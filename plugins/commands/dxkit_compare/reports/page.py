"""A report as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Sequence
from typing import Any

from dxkit_compare.reports.document import (
    Bullets,
    Chart,
    Document,
    Example,
    Examples,
    SideBySide,
    Table,
)
from dxkit_report import static_page


def page_of(document: Document) -> str:
    types = {one.__name__: one for one in (Bullets, Chart, Examples, SideBySide, Table)}
    helpers = {"as_table": _as_table, "plotted": _plotted, **types}
    return static_page("dxkit_compare", "reports/page.html", document=document, **helpers)


def _as_table(examples: Sequence[Example]) -> Table | None:
    """Whole rows of a table read best as one."""
    cells = examples[0].preview.cells
    if not cells or len(cells[0]) != 2:
        return None
    head = ["", *(name for name, _ in [*examples[0].facts, *cells])]
    rows = [
        [one.title, *(value for _, value in [*one.facts, *one.preview.cells])] for one in examples
    ]
    return Table(head, rows, 0)


def _plotted(chart: Chart) -> dict[str, Any]:
    """Its lines and ticks, each placed as a share of its axis. A line skips a 0 or an infinity."""
    lines = {
        name: drawn
        for name, line in chart.lines.items()
        if (drawn := [(x, y) for x, y in line if 0 < y < math.inf])
    }
    xs, ys = zip(*(point for line in lines.values() for point in line), strict=True)
    powers = range(math.floor(math.log10(min(ys))), math.floor(math.log10(max(ys))) + 2)
    ticks = sorted(set(xs)), [10.0**power for power in powers]

    def share(value: float, axis: int) -> float:
        low, high = ticks[axis][0], ticks[axis][-1]
        return math.log(value / low) / math.log(high / low) if high > low else 0.5

    return {
        "ticks": [{f"{one:g}": share(one, axis) for one in ticks[axis]} for axis in (0, 1)],
        "lines": {
            name: [(share(x, 0), share(y, 1)) for x, y in one] for name, one in lines.items()
        },
    }
