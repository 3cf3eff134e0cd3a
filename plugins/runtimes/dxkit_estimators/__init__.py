"""scikit-learn's estimators, boosters, and other models that take a data frame."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_adapters() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "estimators",
        "dxkit_estimators.adapter:Estimators",
        "scikit-learn's estimators, LightGBM, XGBoost, and models that take a data frame.",
    )


@dxkit.hookimpl
def dxkit_loaders() -> Iterator[dxkit.Component]:
    for name, target, summary in (
        ("lightgbm:", "load_lightgbm", "A LightGBM model's text file."),
        ("xgboost:", "load_xgboost", "An XGBoost model's JSON or UBJSON file."),
        (".ubj", "load_xgboost", "An XGBoost model."),
    ):
        yield dxkit.Component(name, f"dxkit_estimators.files:{target}", summary)
