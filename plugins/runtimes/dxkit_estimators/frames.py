"""Give a table's own cells to the models that take a data frame."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

import dxkit
from dxkit_estimators.booster_frames import BoosterOnTable
from dxkit_estimators.boosters import Booster
from dxkit_estimators.estimators import columns_of, estimated, known_texts

log = logging.getLogger("dxkit")


def fed_by(domain: Any, model: dxkit.Model, sample: Tensor, booster: Booster | None) -> dxkit.Model:
    """Codes in place of text would pass through many a pipeline, as unknown categories."""
    wanted, given = columns_of(model.function), list(getattr(domain, "feature_names", ()))
    if booster:
        own = {booster.spelling(name): name for name in given}
        wanted = [own.get(name, name) for name in booster.names]
    if model.frame and not hasattr(domain, "to_frame"):
        raise dxkit.InputError(f"frame is for tables. Leave it out of the model {model.name}.")
    as_numbers = any(one is not None for one in (model.range, model.mean, model.std))
    by_name = bool(wanted) and set(wanted) <= set(given) and hasattr(domain, "to_frame")
    if booster:
        in_order = len(given) == booster.width == sample.shape[1] and hasattr(domain, "to_frame")
        if (by_name or in_order) and model.frame is not False and not as_numbers:
            if wanted and not by_name:
                log.warning(
                    "The model %s was fitted on a column %s, which the seeds lack. It gets theirs "
                    "in order.",
                    *(model.name, next(name for name in wanted if name not in given)),
                )
            columns = wanted if by_name else given
            function = BoosterOnTable(booster, domain, columns, sample, model.name)
            return replace(model, function=function, frame=False, numpy=False, gradient=False)
    elif model.frame or (model.frame is None and by_name and not as_numbers):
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
        self._known = set(known_texts(function))
        self.lacks_neurons = not callable(function)

    @property
    def columns_read(self) -> Mapping[str, Collection[str]]:
        return dict.fromkeys(self._columns, frozenset(text.strip() for text in self._known))

    def learn_spellings(self, sample: Tensor, name: str | None) -> None:
        """Cells are read without their outer spaces, which an encoder may have been fitted with."""
        known = self._known
        padded = {text.strip(): text for text in sorted(known) if text.strip() not in known}
        for column, cells in self._domain.to_frame(sample)[self._columns].items():
            if known and cells.dtype.kind not in "biuf":
                self._spellings |= {column: padded} if padded else {}
                texts = [cell for cell in cells if isinstance(cell, str)]
                if texts and not (known | padded.keys()) & set(texts):
                    log.warning(
                        "No encoder in the model %s knows texts such as %r in the column %s. "
                        "Check that it was fitted on cells like the seeds'.",
                        *(name, texts[0], column),
                    )

    def __call__(self, inputs: Tensor) -> Any:
        frame = self._domain.to_frame(inputs.detach().cpu())[self._columns]
        frame = frame.assign(
            **{
                column: frame[column].map(lambda cell, padded=padded: padded.get(cell, cell))
                for column, padded in self._spellings.items()
            }
        )
        function = self._function
        return function(frame) if callable(function) else estimated(function, frame)
