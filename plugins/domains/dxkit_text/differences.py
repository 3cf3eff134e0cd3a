"""Where one text differs from another."""

from collections.abc import Iterator, Sequence
from itertools import product

import regex

Pieces = list[tuple[str, str]]
"""Two texts, cut alike: each piece as it was, and as it is."""

# How many tokens ahead two texts are searched for the place where they agree again.
WINDOW = 32
_SKIPS = sorted(product(range(WINDOW), repeat=2), key=lambda skip: (max(skip), -min(skip)))[1:]


def by_words(before: str, after: str) -> Pieces:
    return list(_pieces(*(regex.findall(r"\w+|\s+|\X", text) for text in (before, after))))


def by_characters(before: str, after: str) -> Pieces:
    """An accent stays with its letter, and the parts of an emoji with one another."""
    pieces: Pieces = []
    for old, new in by_words(before, after):
        if old == new:
            pieces.append((old, new))
            continue
        first, second = (regex.findall(r"\X", text) for text in (old, new))
        head = _shared(first, second)
        tail = _shared(first[head:][::-1], second[head:][::-1])
        parts = ((0, head), (head, -tail or None), (-tail, None if tail else 0))
        pieces += [("".join(first[a:b]), "".join(second[a:b])) for a, b in parts]
    return [piece for piece in pieces if any(piece)]


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of their common start."""
    length = min(len(first), len(second))
    return next((at for at in range(length) if first[at] != second[at]), length)


def _pieces(first: Sequence[str], second: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The nearest agreement wins. difflib takes the longest, and is slow on long texts."""
    i = j = 0
    while i < len(first) or j < len(second):
        start = i
        while i < len(first) and j < len(second) and first[i] == second[j]:
            i, j = i + 1, j + 1
        if i > start:
            yield "".join(first[start:i]), "".join(first[start:i])
            continue
        agreeing = (
            (a, b) for a, b in _SKIPS if first[i + a : i + a + 2] == second[j + b : j + b + 2]
        )
        lost, added = next(agreeing, (1, 1))
        old, new = first[i : i + lost], second[j : j + added]
        if len(old) == len(new):
            yield from zip(old, new, strict=True)
        else:
            yield "".join(old), "".join(new)
        i, j = i + lost, j + added
