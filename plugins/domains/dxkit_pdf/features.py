"""PDFrate's 135 features (Smutz and Stavrou, 2012), and how DeepXplore lets each change."""

import math
from typing import Any

TEXTS = ("author", "creator", "keywords", "producer", "subject", "title")
_IMAGES = [f"count_image_{size}" for size in ("xsmall", "small", "med", "large", "xlarge")]
_BOXES = [f"count_box_{paper}" for paper in ("a4", "legal", "letter", "overlap")]
# Each of these is also counted in its obfuscated spelling.
_KEYWORDS = ("acroform", "action", "font", "javascript", "js", "objstm", "page")
_MARKERS = (
    "box_other",
    "endobj",
    "endstream",
    "eof",
    "obj",
    "startxref",
    "stream",
    "trailer",
    "xref",
)
_CHARACTERS = ("lc", "num", "oth", "uc")
_DATES = ("createdate", "moddate")
_STATISTICS = ("avg", "max", "min")

GROWING = [
    *("size", *_IMAGES, *_BOXES),
    *(f"count_{word}{spelling}" for word in _KEYWORDS for spelling in ("", "_obs")),
    *(f"count_{marker}" for marker in _MARKERS),
]
EITHER_WAY = {
    **{f"{text}_{kind}": (0, math.inf) for text in TEXTS for kind in ("dot", *_CHARACTERS)},
    **{f"{date}_ts": (0, 2**31 - 1) for date in _DATES},
    **{f"{date}_tz": (-12 * 3600, 14 * 3600) for date in _DATES},
    "version": (0, 8),
}
TOTALS: dict[str, dict[str, Any]] = {
    **{f"{text}_len": {"sum": [f"{text}_{kind}" for kind in _CHARACTERS]} for text in TEXTS},
    **{
        f"delta_{part}": {"sum": [f"createdate_{part}"], "minus": [f"moddate_{part}"]}
        for part in ("ts", "tz")
    },
    "count_image_total": {"sum": _IMAGES},
    "count_stream_diff": {
        "sum": ["count_stream"],
        "minus": ["count_endstream"],
        "range": (0, math.inf),
    },
    "box_nonother_types": {"sum": _BOXES},
}
# Dots are among the other characters, and obfuscated keywords among all.
CAPS = {
    **{f"{text}_dot": f"{text}_oth" for text in TEXTS},
    **{f"count_{word}_obs": f"count_{word}" for word in _KEYWORDS},
}
_FIXED = [
    *(f"{one}_mismatch" for one in (*TEXTS, *_DATES, "company", "image", "pdfid")),
    *(f"{date}_{part}" for date in _DATES for part in ("dot", "version_ratio")),
    *(f"pdfid{n}_{part}" for n in "01" for part in ("dot", "len", "mismatch", *_CHARACTERS)),
    *(f"len_{one}_{how}" for one in ("obj", "stream") for how in _STATISTICS),
    *(
        f"pos_{one}_{how}"
        for one in ("acroform", "box", "eof", "image", "page")
        for how in _STATISTICS
    ),
    *(f"ratio_{pair}" for pair in ("imagepx_size", "size_obj", "size_page", "size_stream")),
    *("box_other_only", "image_totalpx"),
]
FEATURES = sorted([*GROWING, *EITHER_WAY, *TOTALS, *_FIXED])


def schema(consistent: bool) -> dict[str, Any]:
    """Unless `consistent`, totals stay as they were, and no part is capped by another."""
    columns: dict[str, dict[str, Any]] = {name: {"change": "frozen"} for name in FEATURES}
    columns |= {name: {"change": "up", "whole": True, "range": (0, math.inf)} for name in GROWING}
    columns |= {name: {"whole": True, "range": limits} for name, limits in EITHER_WAY.items()}
    if consistent:
        columns |= TOTALS
        # One more box could turn box_other_only, which no sum can follow.
        columns |= {name: {"change": "frozen"} for name in (*_BOXES, "count_box_other")}
        columns |= {name: columns[name] | {"at_most": cap} for name, cap in CAPS.items()}
    return {"order": FEATURES, "columns": {**columns, "class": "label", "*": "id"}}
