"""Tell a table of texts and their labels from a table of features."""

import re
from collections.abc import Sequence

import numpy as np

from dxkit_tabular.names import ID, LABEL, TEXT
from dxkit_tabular.numerals import is_number
from dxkit_tabular.sheet import Sheet

LEAST_WORDS, ROWS_JUDGED = 4, 50
# Chinese, Japanese and Thai put no spaces between words.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{6}")
_WORD = re.compile(r"(?<!\S)\S?[^\W\d_]")


def is_sentence(cell: str) -> bool:
    start = cell[:200]
    return len(_WORD.findall(start)) >= LEAST_WORDS or bool(_UNSPACED.search(start))


def are_sentences(cells: Sequence[str]) -> bool:
    """Most are, and they seldom repeat: a category may have a long name too."""
    return 2 * len(set(filter(is_sentence, cells))) > len(cells)


def is_prose(cells: Sequence[str], delimiter: str) -> bool:
    """Whether a line was only split at the spaces or commas of its own sentence.

    Texts that were made from a template all have as many of those.
    """
    if delimiter == " ":
        return 2 * sum(not re.search(r"\d", cell) for cell in cells) > len(cells)
    return delimiter == "," and any(" " in one for one in cells) and not any(map(is_number, cells))


def sentence_columns(sheet: Sheet) -> list[int]:
    texts = ((at, one) for at, one in enumerate(sheet.columns) if not isinstance(one, np.ndarray))
    return [at for at, cells in texts if are_sentences(cells[:ROWS_JUDGED].to_pylist())]


def holds_texts(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a table's first rows have sentences, and beside them only ids and labels."""
    width = max(map(len, rows), default=0)
    full = [row for row in rows if len(row) == width]
    if 2 * len(full) <= len(rows):
        return False
    texts, others = 0, list[str]()
    for top, *cells in zip(*full, strict=True):
        is_named = bool(TEXT.fullmatch(top)) and any(" " in cell for cell in cells)
        if (is_named and 2 * len(set(cells)) > len(cells)) or are_sentences(cells):
            texts += 1
        elif not (ID.fullmatch(top) or top.lower() in ("", "idx") or _counts_rows([top, *cells])):
            others.append(top)
    # One column of any name may be the labels, unless another is called so.
    return texts > 0 and (len(others) < 2 or all(map(LABEL.fullmatch, others)))


def _counts_rows(cells: Sequence[str]) -> bool:
    return len(cells) > 2 and any(
        all(cell == str(at) for at, cell in enumerate(cells, first)) for first in (0, 1)
    )
