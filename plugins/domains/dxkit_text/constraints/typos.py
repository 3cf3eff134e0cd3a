import functools
import logging
from collections.abc import Iterator
from pathlib import Path

import regex

from dxkit.protocols import Setup
from dxkit_text.codes import texts_of
from dxkit_text.constraints.edits import Edits, Site
from dxkit_text.constraints.words import bundled, changed_words, folded, plain_words, read_words

log = logging.getLogger("dxkit.text")

KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
# A longer run of letters is no word, and has very many slips.
MOST_LETTERS = 40


class Typos(Edits):
    """A slip in each of a few words: an inner letter dropped, doubled, swapped or mistyped.

    Only words of four letters or more are changed. A slip never touches a negation or a number,
    and never makes a common word. The lists of those are English.

    words: how many may have a slip.
    keep: a file of further words that are never changed.
    dictionary: a file of further words that are never made, such as those of another language.
    """

    def __init__(
        self, words: int = 3, keep: Path | None = None, dictionary: Path | None = None
    ) -> None:
        super().__init__(words, "words")
        self._kept = bundled("negations.txt") | bundled("numbers.txt")
        self._kept |= read_words(keep) if keep else frozenset()
        self._common = bundled("english.txt.gz") | self._kept
        self._common |= read_words(dictionary) if dictionary else frozenset()

    def prepare(self, setup: Setup) -> None:
        super().prepare(setup)
        words = [word for text in texts_of(setup.sample.seeds) for _, word in plain_words(text)]
        if 2 * sum(folded(word) in self._common for word in words) < len(words):
            log.warning(
                "Most words of the first seeds are not English, so a typo may make another word, "
                "or hit a negation. List their language's with typos:dictionary=FILE,keep=FILE."
            )

    def _find(self, seed: str) -> Iterator[Site]:
        slips = functools.cache(self._slips)
        for span, word in plain_words(seed):
            if len(word) <= MOST_LETTERS and folded(word) not in self._kept:
                yield Site([span], slips(word))

    def _slips(self, word: str) -> list[tuple[str]]:
        letters, made = regex.findall(r"\p{L}\p{M}*", word), set()
        for at in range(1, len(letters) - 1):
            head, letter, tail = "".join(letters[:at]), letters[at], letters[at + 1 :]
            middles = ["", letter * 2, *_keys_round(letter)]
            made |= {head + middle + "".join(tail) for middle in middles}
            if tail[1:]:
                made.add(head + tail[0] + letter + "".join(tail[1:]))
        return [(one,) for one in sorted(made - {word}) if folded(one) not in self._common]

    def _allows(self, seed: str, text: str) -> bool:
        changed = changed_words(seed, text)
        return (
            changed is not None
            and len(changed) <= self.most_edits
            and all(
                folded(old) not in self._kept
                and folded(new) not in self._common
                and _is_slip(old, new)
                for old, new in changed
            )
        )


@functools.cache
def _keys_round(letter: str) -> list[str]:
    """Each row of a keyboard starts a little to the right of the one above."""
    found = [(at, keys.find(letter.lower())) for at, keys in enumerate(KEYBOARD)]
    keys = [
        KEYBOARD[row + down][column + right]
        for row, column in found
        if column >= 0 and letter.isascii()
        for down, right in ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))
        if 0 <= row + down < len(KEYBOARD) and 0 <= column + right < len(KEYBOARD[row + down])
    ]
    return [key.upper() for key in keys] if letter.isupper() else keys


def _is_slip(word: str, typed: str) -> bool:
    old, new = (regex.split(r"(?<=.)(?=\p{L})", one) for one in (word, typed))
    if len(new) < 3 or (old[0], old[-1]) != (new[0], new[-1]):
        return False
    old, new = old[1:-1], new[1:-1]
    if len(old) == len(new):
        wrong = [at for at in range(len(old)) if old[at] != new[at]]
        first, last = wrong[0], wrong[-1]
        if first == last:
            return _are_neighbours(old[first], new[first])
        return last == first + 1 and (old[first], old[last]) == (new[last], new[first])
    longer, shorter = (old, new) if len(old) > len(new) else (new, old)
    return any(
        longer[:at] + longer[at + 1 :] == shorter
        and (longer is old or longer[at : at + 1] == longer[at + 1 : at + 2])
        for at in range(len(longer))
    )


def _are_neighbours(first: str, second: str) -> bool:
    places = {
        key: complex(column + row / 2, row)
        for row, keys in enumerate(KEYBOARD)
        for column, key in enumerate(keys)
    }
    one, other = places.get(first.lower()), places.get(second.lower())
    alike = first.isupper() == second.isupper() and (first + second).isascii()
    return one is not None and other is not None and alike and abs(one - other) < 1.2
