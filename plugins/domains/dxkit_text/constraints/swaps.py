import csv
import logging
from collections.abc import Iterator
from pathlib import Path

import regex

import dxkit
from dxkit import tools
from dxkit_text.constraints.edits import Edits, Site
from dxkit_text.constraints.words import UNSPACED

log = logging.getLogger("dxkit.text")

MAX_BYTES = 2**24
# A word; or one character, of any other kind or of a script without spaces.
_TOKEN = regex.compile(rf"(?sV1)[\w--[{UNSPACED}]]+|.")

Phrase = tuple[str, ...]
"""Its tokens, in lower case."""


class Swaps(Edits):
    """Words or phrases are swapped for their equivalents, such as synonyms, names or pronouns.

    A word is swapped wherever it stands in the text, and keeps its letter case.

    file: on each line, words that may stand for one another, with commas between them.
    words: how many different ones may be swapped.
    """

    def __init__(self, file: Path, words: int = 3) -> None:
        super().__init__(words, "words")
        self._equivalents: dict[Phrase, dict[Phrase, str]] = {}
        for entries in _lists(file):
            written = {tuple(_TOKEN.findall(entry.lower())): entry for entry in entries}
            for phrase in written:
                others = {other: text for other, text in written.items() if other != phrase}
                self._equivalents.setdefault(phrase, {}).update(others)
        self._longest = max(map(len, self._equivalents))

    def _find(self, seed: str) -> Iterator[Site]:
        tokens, spans, at = list(_TOKEN.finditer(seed)), dict[Phrase, list[tuple[int, int]]](), 0
        while at < len(tokens):
            ahead = tuple(token[0].lower() for token in tokens[at : at + self._longest])
            while ahead and ahead not in self._equivalents:
                ahead = ahead[:-1]
            if ahead:
                span = tokens[at].start(), tokens[at + len(ahead) - 1].end()
                spans.setdefault(ahead, []).append(span)
            at += len(ahead) or 1
        for phrase, own in spans.items():
            others = self._equivalents[phrase].values()
            yield Site(own, [[_cased(new, seed[a:b]) for a, b in own] for new in others])

    def _allows(self, seed: str, text: str) -> bool:
        """Read both from the left, and try each reading of a listed phrase when it is first met."""
        words = _TOKEN.findall(seed)
        waiting: list[tuple[int, int, dict[Phrase, str | None]]] = [(0, 0, {})]
        while waiting:
            at, place, swapped = waiting.pop()
            if sum(new is not None for new in swapped.values()) > self.most_edits:
                continue
            if at == len(words):
                if place == len(text):
                    return True
                continue
            starts = (words[at : at + count] for count in range(self._longest, 0, -1))
            listed = (one for one in starts if tuple(map(str.lower, one)) in self._equivalents)
            found = next(listed, [words[at]])
            phrase, old = tuple(map(str.lower, found)), "".join(found)
            readings = [None, *self._equivalents.get(phrase, {}).values()]
            for new in [swapped[phrase]] if phrase in swapped else readings:
                there = text[place : place + len(new or old)]
                if there == old if new is None else there.lower() == new.lower():
                    known = swapped | {phrase: new} if readings[1:] else swapped
                    waiting.append((at + len(found), place + len(there), known))
        return False


def _lists(path: Path) -> list[list[str]]:
    text = tools.read_text(path, limit=MAX_BYTES)
    delimiter, lists = max(",;\t", key=text.count), []
    for number, line in enumerate(text.splitlines(), 1):
        if line.lstrip().startswith("#"):
            continue
        try:
            (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
        except csv.Error as error:
            raise dxkit.InputError(
                f"{path}, line {number}: {error}. Check its quotation marks."
            ) from error
        entries = [cell.strip() for cell in cells if cell.strip()]
        if entries[1:]:
            lists.append(entries)
        elif entries:
            log.warning("Skipped: %s, line %d has one word, and no equivalent.", path, number)
    if not lists:
        raise dxkit.InputError(
            f"{path} lists no equivalent words. Put some on each line, with commas between them."
        )
    return lists


def _cased(new: str, old: str) -> str:
    cased = new
    if old.islower():
        cased = new.lower()
    elif old.isupper() and len(old) > 1:
        cased = new.upper()
    elif old[0].isupper():
        cased = new[0].upper() + new[1:]
    return cased if len(cased) == len(new) and cased.lower() == new.lower() else new
