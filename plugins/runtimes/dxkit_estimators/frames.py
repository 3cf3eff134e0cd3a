"""Give a table's own cells to the models that take a data frame."""

import logging
from dataclasses import replace
from typing import Any

from torch import Tensor

import dxkit
from dxkit_estimators.estimators import columns_of, estimated, known_texts

log = logging.getLogger("dxkit")


def fed_by(domain: Any, model: dxkit.Model, sample: Tensor) -> dxkit.Model:
    """Codes in place of text would pass through many a pipeline, as unknown categories."""
    wanted, given = columns_of(model.function), list(getattr(domain, "feature_names", ()))
    if model.frame and not hasattr(domain, "to_frame"):
        raise dxkit.InputError(f"frame is for tables. Leave it out of the model {model.name}.")
    as_numbers = any(one is not None for one in (model.range, model.mean, model.std))
    by_name = bool(wanted) and set(wanted) <= set(given) and hasattr(domain, "to_frame")
    if model.frame or (model.frame is None and by_name and not as_numbers):
        fed = _OnFrames(model.function, domain, wanted if by_name else given)
        if model.frame or not _wants_codes(fed, sample):
            fed.learn_spellings(sample, model.name)
            return replace(model, function=fed, frame=False, numpy=False, gradient=False)
    if wanted and given and len(wanted) != sample.shape[1]:
        odd = [name for name in (*wanted, *given) if (name in wanted) != (name in given)]
        raise dxkit.InputError(
            f"The model {model.name} was fitted on {len(wanted):,} columns, and the seeds give "
            f"{sample.shape[1]:,}. Check the table's rules for: {', '.join(odd or given):.200}."
        )
    if wanted != given and sorted(wanted) == sorted(given):
        raise dxkit.InputError(
            f"The model {model.name} was fitted on these columns in another order. Reorder them, "
            f"or give the table's schema this order: {', '.join(wanted):.200}."
        )
    return model


def _wants_codes(fed: "_OnFrames", sample: Tensor) -> bool:
    try:
        fed(sample)
    except Exception as error:  # Any other is met again, and told, when the model is tried.
        return "convert string to float" in str(error)
    return False


class _OnFrames:
    black_box = "it takes a data frame, not tensors"

    def __init__(self, function: Any, domain: Any, columns: list[str]) -> None:
        self._function, self._domain, self._columns = function, domain, columns
        self._spellings: dict[str, dict[str, str]] = {}

    def learn_spellings(self, sample: Tensor, name: str | None) -> None:
        """Cells are read without their outer spaces, which an encoder may have been fitted with."""
        known = set(known_texts(self._function))
        padded = {text.strip(): text for text in sorted(known) if text.strip() not in known}
        for column, cells in self._domain.to_frame(sample)[self._columns].items():
            if known and isinstance(cells.iloc[0], str):
                self._spellings |= {column: padded} if padded else {}
                if not (known | padded.keys()) & set(cells):
                    log.warning(
                        "No encoder in the model %s knows texts such as %r in the column %s. "
                        "Check that it was fitted on cells like the seeds'.",
                        *(name, cells.iloc[0], column),
                    )

    def __call__(self, inputs: Tensor) -> Any:
        frame = self._domain.to_frame(inputs.detach().cpu())[self._columns]
        frame = frame.replace(self._spellings) if self._spellings else frame
        function = self._function
        return function(frame) if callable(function) else estimated(function, frame)
