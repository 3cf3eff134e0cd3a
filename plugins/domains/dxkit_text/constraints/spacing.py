from collections.abc import Iterator

import regex

from dxkit_text.constraints.edits import Edits, Site

SPACES = (" ", "  ", "\N{NO-BREAK SPACE}", "\t")
_GAP = "[ \t\N{NO-BREAK SPACE}]"
_SITES = regex.compile(
    rf"(?P<optional>^{_GAP}*(?=\S)|(?<=\S){_GAP}*\Z|(?<=\p{{L}}){_GAP}*(?=[,.;:!?](?:\s|\Z)))"
    rf"|(?<=\S)(?!(?<=\p{{N}}){_GAP}+\p{{N}}){_GAP}+(?=\S)"
)


class Spacing(Edits):
    """A space is doubled, or becomes a tab or a no-break space.

    At either end, and before a mark that ends a clause, one may also be added or dropped. No word
    or number is split or joined.

    count: in how many places.
    """

    def __init__(self, count: int = 3) -> None:
        super().__init__(count, "count")

    def _find(self, seed: str) -> Iterator[Site]:
        for gap in _SITES.finditer(seed):
            options = SPACES if gap["optional"] is None else ("", " ")
            yield Site.at(gap.span(), [one for one in options if one != gap[0]])

    def _allows(self, seed: str, text: str) -> bool:
        # Gaps, which may be empty, lie at the even places, between the other characters.
        old, new = (regex.split(r"(\S)", one) for one in (seed, text))
        if old[1::2] != new[1::2]:
            return False
        changed = [at for at in range(0, len(old), 2) if old[at] != new[at]]
        for at in changed:
            if set(old[at] + new[at]) - set("".join(SPACES)) or len(new[at]) > 2:
                return False
            if at in (0, len(old) - 1):
                continue
            left, right = old[at - 1], old[at + 1]
            last = bool(old[at + 2]) or at + 3 == len(old)
            optional = right in ",.;:!?" and last and regex.match(r"\p{L}", left)
            if not (optional or (old[at] and new[at])) or regex.match(r"\p{N}{2}", left + right):
                return False
        return len(changed) <= self.most_edits
