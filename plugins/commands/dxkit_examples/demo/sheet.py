"""One picture of a run: seeds beside findings, with each model's answer."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont

import dxkit

ROWS, WIDTH, MARGIN, HEADING = 2, 1400, 28, 36
MOST_COLUMNS = 4
INK, FAINT, LEGEND_HEIGHT = "#1b1b1b", "#666666", 38
LEGEND = "Left: a real input. Right: the finding made from it. Red: the model changed its answer."


def draw_sheet(run: dxkit.Run) -> Image.Image:
    """A block for each constraint."""
    domain: Any = run.domain
    by_constraint: dict[str, list[dxkit.Finding]] = {one: [] for one in run.settings["constraints"]}
    for finding in run:
        by_constraint[finding.constraint].append(finding)
    width, height = (side + MARGIN for side in (domain.picture(run[0]).size if run else (230, 0)))
    columns = min(max(WIDTH // width, 2), MOST_COLUMNS)
    shown = {spec: _varied(findings, ROWS * columns) for spec, findings in by_constraint.items()}
    heights = [HEADING + -(-len(findings) // columns) * height for findings in shown.values()]

    top = MARGIN + LEGEND_HEIGHT
    sheet = Image.new("RGB", (MARGIN + columns * width, top + sum(heights)), "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((MARGIN, MARGIN - 6), LEGEND, FAINT, ImageFont.load_default(16))
    for (spec, findings), block_height in zip(shown.items(), heights, strict=True):
        heading = f"{spec}  ({len(by_constraint[spec]):,} found)"
        pen.text((MARGIN, top), heading, INK, ImageFont.load_default(20))
        for place, finding in enumerate(findings):
            row, column = divmod(place, columns)
            corner = (MARGIN + column * width, top + HEADING + row * height)
            sheet.paste(domain.picture(finding), corner)
        top += block_height
    return sheet


def _varied(findings: Sequence[dxkit.Finding], count: int) -> list[dxkit.Finding]:
    """Spread over the seeds, with no class twice before each has had its turn."""
    turns: Counter[tuple[str, ...]] = Counter()
    ranked = []
    ordered = sorted(findings, key=lambda finding: finding.seed_index)
    apart = max(len(ordered) // count, 1)
    for finding in (one for start in range(apart) for one in ordered[start::apart]):
        answers = tuple(finding.seed_answers.values())
        turns[answers] += 1
        ranked.append((turns[answers], finding))
    return [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])[:count]]
