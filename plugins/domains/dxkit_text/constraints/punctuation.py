from collections.abc import Iterator

import regex

from dxkit_text.constraints.edits import Edits, Site
from dxkit_text.constraints.words import bundled, folded

APOSTROPHE, ELLIPSIS = "\N{RIGHT SINGLE QUOTATION MARK}", "\N{HORIZONTAL ELLIPSIS}"
OPENING, CLOSING = "\N{LEFT DOUBLE QUOTATION MARK}", "\N{RIGHT DOUBLE QUOTATION MARK}"
DASHES = ("-", "--", "\N{EN DASH}", "\N{EM DASH}")
_DASH = "|".join(sorted(DASHES, key=len, reverse=True))
# What is looked for, and the ways to write it.
_FORMS = (
    (rf"['{APOSTROPHE}](?=\p{{L}})(?<=\p{{L}}.)", ("'", APOSTROPHE)),
    (rf'(?<!\S)["{OPENING}](?=\p{{L}})', ('"', OPENING)),
    (rf'(?<=[\p{{L}},.!?])["{CLOSING}](?!\S)', ('"', CLOSING)),
    (rf"(?<![.{ELLIPSIS}])(?:\.{{3}}|{ELLIPSIS})(?![.{ELLIPSIS}])", ("...", ELLIPSIS)),
    (rf"(?<=\p{{L}} )(?:{_DASH})(?= \p{{L}})", DASHES),
    (r"(?<=\p{L} ?)[.!](?=\s*\Z)|(?<=\p{L})(?=\s*\Z)", ("", ".", "!")),
)
_AS_PLAIN = str.maketrans({APOSTROPHE: "'", OPENING: '"', CLOSING: '"', ELLIPSIS: "..."})


class Punctuation(Edits):
    """Marks are written another way: quotes straight or curly, dashes and ellipses short or long.

    The last full stop may be dropped, added or made an exclamation mark. A comma between words may
    be dropped, unless it follows a negation. Question marks and numbers are left alone.

    count: how many marks may change.
    """

    def __init__(self, count: int = 3) -> None:
        super().__init__(count, "count")
        self._negations = bundled("negations.txt")

    def _find(self, seed: str) -> Iterator[Site]:
        for pattern, forms in _FORMS:
            for mark in regex.finditer(pattern, seed):
                yield Site.at(mark.span(), [one for one in forms if one != mark[0]])
        for comma in regex.finditer(r"(?<!\w)(\p{L}+)( ?,)(?= \p{L})", seed):
            if folded(comma[1]) not in self._negations:
                yield Site.at(comma.span(2), [""])

    def _allows(self, seed: str, text: str) -> bool:
        # What lies between the words is at the even places.
        old, new = (regex.split(r"([\w\p{L}]+)", one) for one in (seed, text))
        if old[1::2] != new[1::2]:
            return False
        count = 0
        for at in (at for at in range(0, len(old), 2) if old[at] != new[at]):
            before, after, last = old[at], new[at], at == len(old) - 1
            words = old[at - 1] if at else "", "" if last else old[at + 1]
            lettered = regex.search(r"\p{L}\Z", words[0])
            between = lettered and regex.match(r"\p{L}", words[1])
            if between and (before, after) in ((", ", " "), (" , ", " ")):
                allowed = folded(words[0]) not in self._negations
            elif between and regex.fullmatch(rf"(?: (?:{_DASH}) ){{2}}", before + after):
                allowed = True
            elif last and lettered and regex.fullmatch(r" ?[.!]?\s*", before):
                rest = [regex.sub(r"[.!]", "", one, count=1) for one in (before, after)]
                allowed = rest[0] == rest[1]
            else:
                allowed = before.translate(_AS_PLAIN) == after.translate(_AS_PLAIN)
                marks = (regex.findall(r"(?s)\.{3}|.", one) for one in (before, after))
                count += max(sum(a != b for a, b in zip(*marks, strict=False)) - 1, 0)
            if not allowed:
                return False
            count += 1
        return count <= self.most_edits
