"""The one error that is the user's to mend, and help in wording it."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input or usage. The message names the thing at fault, the cause and the cure."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to the right ones."""
    choices = sorted(choices)
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def one_line(error: BaseException) -> str:
    """Somebody else's exception, short enough to quote inside a message."""
    text = " ".join(str(error).split()).rstrip(".")
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__
