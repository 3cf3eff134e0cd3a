from dataclasses import replace
from typing import Any

from torch import Tensor

import dxkit
from dxkit.protocols import Domain
from dxkit_estimators.estimators import class_names_of, estimated, is_regressor, method_of
from dxkit_estimators.frames import fed_by


class Estimators:
    """Anything with scikit-learn's predict_proba, decision_function or predict is a model.

    One that was fitted on a data frame, or has the option frame, gets a table's own cells.
    """

    def function(self, given: object) -> "_OnArrays | None":
        return None if method_of(given) is None else _OnArrays(given)

    def adapt(self, model: dxkit.Model, domain: Domain, sample: Tensor) -> dxkit.Model:
        if model.class_names is None and (names := class_names_of(model.function)):
            model = replace(model, class_names=names)
        if model.outputs == "auto" and is_regressor(model.function):
            model = replace(model, outputs="values")
        return fed_by(domain, model, sample)


class _OnArrays:
    black_box = "it is an estimator, which computes outside torch"

    def __init__(self, estimator: object) -> None:
        self._estimator = estimator

    def __call__(self, batch: Tensor) -> Any:
        return estimated(self._estimator, batch.detach().cpu().flatten(1).numpy())
