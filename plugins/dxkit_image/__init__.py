"""The image domain and its constraints."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_domains() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "image", "dxkit_image.domain:Images", "8-bit images: a folder, .zip, .npy, .npz or IDX."
    )


@dxkit.hookimpl
def dxkit_constraints() -> Iterator[dxkit.Component]:
    for name, target, summary in (
        ("light", "light:Light", "Brighten or darken the whole image evenly."),
        ("occlusion", "occlusion:Occlusion", "Change one square of the image freely."),
        ("blackout", "blackout:Blackout", "Darken a few small squares, like dirt on a lens."),
        ("linf", "linf:Linf", "Change every pixel by a few levels at most."),
    ):
        yield dxkit.Component(name, f"dxkit_image.constraints.{target}", summary)
