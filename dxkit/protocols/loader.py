"""A loader is a function that gives a `dxkit.Model`. This is what that model's function may add."""

from typing import Protocol


class Fingerprinted(Protocol):
    """Lets a run notice that a model which is no `nn.Module` has changed."""

    @property
    def fingerprint(self) -> str | None:
        """A digest of its weights."""


class BlackBox(Protocol):
    """Is not tried for a gradient, and has users told why."""

    @property
    def black_box(self) -> str:
        """Why it gives none, such as `"it takes a data frame, not tensors"`."""


OPTIONAL_IN_FUNCTION = (Fingerprinted, BlackBox)
