from collections.abc import Iterator

from dxkit_text.constraints.edits import Edits, Site
from dxkit_text.constraints.words import changed_words, plain_words


class LetterCase(Edits):
    """A few words are written in lower case, in capitals, or with only a first capital.

    Only words of four letters or more are changed, so that US does not become us.

    words: how many may change.
    """

    def __init__(self, words: int = 3) -> None:
        super().__init__(words, "words")

    def _find(self, seed: str) -> Iterator[Site]:
        for span, word in plain_words(seed):
            forms = {word.lower(), word.upper(), word.capitalize()} - {word}
            # In capitals, ß is SS, which is another spelling.
            yield Site.at(span, sorted(one for one in forms if one.lower() == word.lower()))

    def _allows(self, seed: str, text: str) -> bool:
        changed = changed_words(seed, text)
        return (
            changed is not None
            and len(changed) <= self.most_edits
            and all(
                old.lower() == new.lower() and (new == new.upper() or new[1:] == new[1:].lower())
                for old, new in changed
            )
        )
