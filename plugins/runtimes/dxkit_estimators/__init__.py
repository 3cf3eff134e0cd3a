"""scikit-learn's estimators, and other models that take a data frame."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_adapters() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "estimators",
        "dxkit_estimators.adapter:Estimators",
        "scikit-learn's estimators, and models that take a data frame.",
    )
