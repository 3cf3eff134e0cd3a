"""One picture of a run: seeds beside findings, with each model's answer."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont

import dxkit

COLUMNS = 4
ROWS = 2
SIDE, GAP, MARGIN, LINE = 112, 6, 28, 19
INK, FAINT, CHANGED = "#1b1b1b", "#666666", "#c01c28"


def draw_sheet(run: dxkit.Run) -> Image.Image:
    """A block for each constraint."""
    by_constraint: dict[str, list[dxkit.Finding]] = {one: [] for one in run.settings["constraints"]}
    for finding in run:
        by_constraint[finding.constraint].append(finding)
    cell_width = 2 * SIDE + GAP + MARGIN
    cell_height = SIDE + GAP + LINE * len(run.settings["models"]) + 16
    heading = 36
    block_height = heading + ROWS * cell_height
    top = MARGIN + 2 * LINE
    size = (MARGIN + COLUMNS * cell_width, top + block_height * len(by_constraint))
    sheet = Image.new("RGB", size, "white")
    legend = (
        "Left: a real input. Right: the finding made from it. Red: the model changed its answer."
    )
    _write(sheet, (MARGIN, MARGIN - 6), legend, FAINT, 16)
    for constraint, findings in by_constraint.items():
        _write(sheet, (MARGIN, top), f"{constraint}  ({len(findings):,} found)", INK, 20)
        for place, finding in enumerate(_varied(findings, ROWS * COLUMNS)):
            row, column = divmod(place, COLUMNS)
            corner = (MARGIN + column * cell_width, top + heading + row * cell_height)
            _draw_pair(sheet, corner, finding, run.domain)
        top += block_height
    return sheet


def _varied(findings: Sequence[dxkit.Finding], count: int) -> list[dxkit.Finding]:
    """In the order of the seeds, but no class twice before each has had its turn."""
    turns: Counter[tuple[str, ...]] = Counter()
    ranked = []
    for finding in sorted(findings, key=lambda finding: finding.seed_index):
        answers = tuple(finding.seed_answers.values())
        turns[answers] += 1
        ranked.append((turns[answers], finding))
    return [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])[:count]]


def _draw_pair(
    sheet: Image.Image, corner: tuple[int, int], finding: dxkit.Finding, domain: Any
) -> None:
    left, top = corner
    for record, answers in ((finding.seed, finding.seed_answers), (finding.input, finding.answers)):
        image = Image.fromarray(domain.render(record))
        sheet.paste(image.resize((SIDE, SIDE), Image.Resampling.NEAREST), (left, top))
        for line, (model, answer) in enumerate(answers.items()):
            before = finding.seed_answers[model]
            # The words say it too, for those who cannot tell the colours apart.
            text, colour = (answer, INK) if answer == before else (f"now {answer}", CHANGED)
            _write(sheet, (left, top + SIDE + GAP + line * LINE), f"{model}: {text}", colour, 15)
        left += SIDE + GAP


def _write(sheet: Image.Image, at: tuple[int, int], text: str, colour: str, size: int) -> None:
    ImageDraw.Draw(sheet).text(at, text, fill=colour, font=ImageFont.load_default(size))
