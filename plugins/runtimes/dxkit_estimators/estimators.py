"""scikit-learn's estimators, and anything with their methods."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

_DEEPEST = 12


def method_of(estimator: object) -> Any:
    names = ("predict_proba", "decision_function", "predict")
    return next((getattr(estimator, name) for name in names if hasattr(estimator, name)), None)


def estimated(estimator: Any, rows: Any) -> Any:
    if isinstance(rows, np.ndarray) and (names := columns_of(estimator)):
        rows = import_module("pandas").DataFrame(rows, columns=names)
    found = method_of(estimator)(rows)
    # With several labels, it gives a pair of probabilities for each.
    return np.stack([pair[:, -1] for pair in found], 1) if isinstance(found, list) else found


def columns_of(estimator: object) -> list[str]:
    """Those of the data frame that it was fitted on, if it was."""
    return list(map(str, getattr(estimator, "feature_names_in_", ())))


def class_names_of(estimator: object) -> list[str] | None:
    """Unless they are just 0, 1, 2 and so on."""
    names = [str(one) for one in getattr(estimator, "classes_", ())]
    return None if names == [str(number) for number in range(len(names))] else names


def is_regressor(estimator: object) -> bool:
    with suppress(KeyError, AttributeError):
        return not callable(estimator) and sys.modules["sklearn.base"].is_regressor(estimator)
    return False


def known_texts(part: Any, depth: int = 0) -> Iterator[str]:
    """The categories that the encoders inside it were fitted on, and its imputers' marks."""
    if isinstance(mark := getattr(part, "missing_values", None), str):
        yield mark
    for values in getattr(part, "categories_", None) or ():
        yield from (value for value in values if isinstance(value, str))
    inner = vars(part).values() if hasattr(part, "get_params") else part
    if depth < _DEEPEST and (inner is not part or isinstance(part, list | tuple)):
        for one in inner:
            yield from known_texts(one, depth + 1)
