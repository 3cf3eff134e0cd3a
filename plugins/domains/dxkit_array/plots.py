"""Draw a seed, its finding and the change: as lines, or as heat maps of a middle slice."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import dxkit
from dxkit_image import Images

WIDTH, HEIGHT, TITLE, GAP, TEXT_SIZE = 208, 168, 18, 6, 13
MOST_LINES, MOST_TILES = 8, 4
INK, FRAME = "#1b1b1b", "#c8c8c8"
# Okabe and Ito's orange and blue, which stay apart under colour blindness.
UP, DOWN = (213, 94, 0), (0, 114, 178)


def draw(finding: dxkit.Finding, axis: int | None) -> Image.Image:
    """Seed and finding share each channel's scale. The change has its own, round 0."""
    before, note = _shown(np.asarray(finding.seed, float), axis)
    after = _shown(np.asarray(finding.input, float), axis)[0]
    both = np.stack([before, after]).swapaxes(0, 1).reshape(len(before), -1)
    change, ends = after - before, list(zip(both.min(1), both.max(1), strict=True))
    most = np.abs(change).reshape(len(change), -1).max(1)
    largest = np.abs(np.asarray(finding.input, float) - finding.seed).max()
    panels = [
        _panel(f"seed{note}", before, ends, False),
        _panel("finding", after, ends, False),
        _panel(f"change, up to {largest:.3g}", change, [(-one, one) for one in most], True),
    ]
    pair = Images.side_by_side(finding, panels[:2])
    picture = Image.new("RGB", (pair.width + GAP + WIDTH, pair.height), "white")
    picture.paste(pair)
    picture.paste(panels[2], (pair.width + GAP, 0))
    return picture


def _shown(array: np.ndarray, axis: int | None) -> tuple[np.ndarray, str]:
    """`[channels, length]` or `[channels, height, width]`, and what was left out."""
    if axis is not None and array.ndim > 1 and array.size > array.shape[axis]:
        array = np.moveaxis(array, axis, 0)
        array = array.reshape(len(array), *(side for side in array.shape[1:] if side > 1))
    else:
        array = np.atleast_1d(array.squeeze())
        shorter = 0 if array.shape[0] <= array.shape[-1] else -1
        few = array.shape[shorter] <= (MOST_LINES if array.ndim == 2 else 2 * MOST_LINES)
        cube = array.ndim == 3 and 2 * array.shape[shorter] > array.shape[1] > MOST_TILES
        has_channels = array.ndim > 1 and few and not (cube and len(array) > MOST_TILES)
        array = np.moveaxis(array, shorter, 0) if has_channels else array[None]
    notes = ["middle slice"] * (array.ndim > 3)
    while array.ndim > 3:
        array = array[:, array.shape[1] // 2]
    if array.ndim == 3 and len(array) > MOST_TILES:
        notes.append(f"{MOST_TILES} of {len(array)}")
        array = array[np.linspace(0, len(array) - 1, MOST_TILES).round().astype(int)]
    return array, "".join(f", {note}" for note in notes)


def _panel(
    title: str, values: np.ndarray, ends: list[tuple[float, float]], signed: bool
) -> Image.Image:
    shares = np.array(
        [
            (one - low) / (high - low) if high > low else np.full(one.shape, 0.5)
            for one, (low, high) in zip(values, ends, strict=True)
        ]
    )
    if shares.ndim == 2 and len(shares) <= MOST_LINES:
        plot = _lines(shares, UP if signed else DOWN)
    else:
        plot = _maps(shares if shares.ndim == 3 else shares[None], signed)
    panel = Image.new("RGB", (WIDTH, TITLE + HEIGHT), "white")
    panel.paste(plot, (0, TITLE))
    pen = ImageDraw.Draw(panel)
    pen.rectangle((0, TITLE, WIDTH - 1, TITLE + HEIGHT - 1), outline=FRAME)
    pen.text((0, 0), title, INK, ImageFont.load_default(TEXT_SIZE))
    return panel


def _lines(shares: np.ndarray, colour: tuple[int, int, int]) -> Image.Image:
    """A strip for each channel. It is drawn at twice the size, to be smooth."""
    width, strip, margin = 2 * WIDTH, 2 * HEIGHT / len(shares), 6
    pen = ImageDraw.Draw(plot := Image.new("RGB", (width, 2 * HEIGHT), "white"))
    for number, line in enumerate(shares):
        if len(line) > 2 * width:  # Each column's least and greatest, so that no spike is lost.
            starts = np.linspace(0, len(line), width, endpoint=False).astype(int)
            ends = [one.reduceat(line, starts) for one in (np.minimum, np.maximum)]
            line = np.stack(ends, 1).ravel()
        down = strip * number + margin + (1 - np.resize(line, max(len(line), 2))) * (strip - 12)
        across = np.linspace(margin, width - margin, len(down))
        pen.line((0, strip * number, width, strip * number), FRAME)
        pen.line(np.stack([across, down], 1).ravel().tolist(), colour, 3)
    return plot.reduce(2)


def _maps(shares: np.ndarray, signed: bool) -> Image.Image:
    across = math.ceil(math.sqrt(len(shares)))
    width, height = WIDTH // across, HEIGHT // math.ceil(len(shares) / across)
    plot = Image.new("RGB", (WIDTH, HEIGHT), "white")
    stops = np.array([DOWN, (255,) * 3, UP] if signed else [(0,) * 3, (128,) * 3, (255,) * 3])
    for number, tile in enumerate(shares):
        colours = np.stack([np.interp(tile, (0, 0.5, 1), one) for one in stops.T], -1)
        image = Image.fromarray(colours.round().astype(np.uint8))
        image = image.resize((width - 2, height - 2), Image.Resampling.BOX)
        plot.paste(image, (number % across * width + 1, number // across * height + 1))
    return plot
