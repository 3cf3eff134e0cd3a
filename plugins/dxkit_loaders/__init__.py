"""Models that come as files, or from a hub."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_loaders() -> Iterator[dxkit.Component]:
    for name, target, summary in (
        ("hf:", "hugging_face:load", "An image classifier from Hugging Face, or from a folder."),
    ):
        yield dxkit.Component(name, f"dxkit_loaders.{target}", summary)
