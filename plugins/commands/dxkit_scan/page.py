"""A scan as one HTML page, with no script and nothing to fetch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

import dxkit
from dxkit import tools
from dxkit_report import Display, Preview, static_page
from dxkit_scan import text
from dxkit_scan.conditions import Condition
from dxkit_scan.results import Point, Scan

SEEDS_SHOWN, EXAMPLES_SHOWN = 2, 3
# Okabe and Ito's, which stay apart under colour blindness. Each model also has its own dashes.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
DASHES = ("none", "7 3", "2 3", "9 3 2 3")
# The plot's edges, in a picture of 300 by 170.
LEFT, RIGHT, TOP, BOTTOM = 40, 280, 8, 148


@dataclass(frozen=True)
class Curve:
    """In the picture's coordinates. `band` goes round the intervals."""

    dots: list[tuple[float, float, str]]
    line: str
    band: str


def page_of(
    scan: Scan,
    exam: tools.Examination,
    conditions: Sequence[Condition],
    generator: Callable[[int], torch.Generator],
    run: dxkit.Run | None,
) -> str:
    sections = [
        {
            "name": one.name,
            "summary": one.summary,
            "chart": _chart(scan, one.name),
            "strips": _strips(scan, exam, one, generator),
            "examples": [] if run is None else _examples(scan, one.name, run),
        }
        for one in conditions
    ]
    return static_page(
        "dxkit_scan",
        "page.html",
        scan=scan,
        text=text,
        sections=sections,
        pens={
            model: (COLOURS[at % len(COLOURS)], DASHES[at % len(DASHES)])
            for at, model in enumerate(scan.conditions)
        },
        box={"left": LEFT, "right": RIGHT, "bottom": BOTTOM},
        height=_height,
    )


def _height(share: float) -> float:
    return round(BOTTOM - share * (BOTTOM - TOP), 1)


def _with_origin(points: Sequence[Point]) -> list[Point | None]:
    """`None` stands for no change, which lies between the two ways if there are two."""
    shown: list[Point | None] = [*text.in_order(points)]
    both = shown != list(points) or (len(points) == 2 and points[0].amount == -points[1].amount)
    shown.insert(sum(one.amount < 0 for one in points) if both else 0, None)
    return shown


def _chart(scan: Scan, name: str) -> dict[str, Any]:
    """The amounts are evenly spaced, whatever their units."""
    curves = {}
    for model, own in scan.conditions.items():
        points = _with_origin(own[name])
        places = [
            round(LEFT + (RIGHT - LEFT) * at / (len(points) - 1), 1) for at in range(len(points))
        ]
        placed = list(zip(places, points, strict=True))
        line, low, high = (
            [f"{x},{_height((one.share, *one.interval)[part] if one else 0)}" for x, one in placed]
            for part in range(3)
        )
        dots = [
            (x, _height(one.share), f"{model}: {one.changed:,} of {one.inputs:,} at {one.amount:g}")
            for x, one in placed
            if one
        ]
        curves[model] = Curve(dots, " ".join(line), " ".join(low + high[::-1]))
    ticks = [(x, text.amount_text(scan, name, one.amount) if one else "none") for x, one in placed]
    return {"curves": curves, "ticks": ticks[:: -(-len(ticks) // 9)]}


def _strips(
    scan: Scan,
    exam: tools.Examination,
    condition: Condition,
    generator: Callable[[int], torch.Generator],
) -> list[list[tuple[str, Preview]]]:
    """A few seeds, each as it is and at every amount, so that readers can judge what is fair."""
    domain, strips = exam.setup.domain, []
    severities = {one.amount: one for one in condition.severities}
    points = _with_origin(next(iter(scan.conditions.values()))[condition.name])
    for index in exam.setup.sample.index[:SEEDS_SHOWN].tolist():
        seed, seeds, strip = exam.inputs()[index], exam.seeds([index]), []
        for point in points:
            if point is None:
                strip.append(("unchanged", replace(Preview.of_input(domain, seed), cells=[])))
                continue
            severity = severities[point.amount]
            state = severity.state(seeds, generator(index))
            (stored,) = domain.encode(domain.snap(severity.constraint.inputs(state)), [seed])
            preview = Preview.of_input(domain, record := domain.decode(stored))
            if not (preview.pictures or preview.text):
                words = domain.describe(seed, record, {}) or "no change"
                preview = replace(preview, cells=[], text=f"{words:.600}")
            strip.append((text.amount_text(scan, condition.name, point.amount), preview))
        strips.append(strip)
    return strips


def _examples(scan: Scan, name: str, run: dxkit.Run) -> list[dict[str, Any]]:
    private, shown = Display.of(run.domain).names_are_private, []
    for model, own in scan.examples.items():
        for one in own[name][:EXAMPLES_SHOWN]:
            finding = run[one.finding]
            title = ("" if private else finding.seed_name) or f"input {one.seed_index}"
            preview = Preview.of_finding(run.domain, finding)
            shown.append({"model": model, "title": title, "it": one, "preview": preview})
    return shown
