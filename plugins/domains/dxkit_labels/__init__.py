"""Files of labels, and of class names."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_readers() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "labels", "dxkit_labels.reader:LabelFiles", "Labels and class names: text, NumPy or IDX."
    )
