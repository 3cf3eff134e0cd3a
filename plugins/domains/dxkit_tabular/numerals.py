"""Numbers as spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from typing import Literal

Decimal = Literal["point", "comma"]

MISSING_TEXT = frozenset(["", "?", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL"])
MISSING_NUMBER = MISSING_TEXT | {"na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "."}
_TRUTHS = {"true": 1.0, "false": 0.0}
_TIDY = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2019": " ", "'": " "})
_FORMS = {
    decimal: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for decimal, mark, other in (("point", ".", ","), ("comma", ",", "."))
}
_WITH_UNIT = re.compile(
    r"[-+]?[$€£¥]\s?-?[\d.,]+|[-+]?[\d.,]+\s?[%$€£¥]|[-+]?[\d.,]+ [a-zA-Z]{1,3}"
)


def number_of(cell: str, decimal: Decimal) -> float:
    """NaN if it is none."""
    text = cell.translate(_TIDY).strip()
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)  # As accountants write negatives.
    if not _FORMS[decimal].fullmatch(text):
        return _TRUTHS.get(text.lower(), math.nan)
    text = text.replace(" ", "").replace("," if decimal == "point" else ".", "")
    return float(text.replace(",", "."))


def is_number(cell: str) -> bool:
    return not (math.isnan(number_of(cell, "point")) and math.isnan(number_of(cell, "comma")))


def has_unit(cell: str) -> bool:
    return _WITH_UNIT.fullmatch(cell) is not None


def evidence(cells: Iterable[str]) -> tuple[set[Decimal], str | None]:
    """The decimal marks that some cell needs, and a cell such as 1,234 that reads both ways."""
    marks: set[Decimal] = set()
    doubtful = None
    for cell in cells:
        if "," in cell or "." in cell:
            point, comma = (not math.isnan(number_of(cell, way)) for way in ("point", "comma"))
            if point and comma:
                doubtful = max(cell, doubtful or "")
            elif point or comma:
                marks.add("point" if point else "comma")
    return marks, doubtful
