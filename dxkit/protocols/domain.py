from collections.abc import Sequence
from typing import Any, Protocol

from torch import Tensor


class Domain(Protocol):
    """What is an input? A *record* is one input, exactly, in any form that the domain likes.

    It may add:

    - `defaults`: a dict of `dxkit.run`'s arguments, such as `constraints` and `oracle`.
    - `mutation_defaults`: the same, laid over those when the run has mutators.
    - `any_device = True`, if `snap` works on any device.
    - `recognises(source) -> bool`, a static method, so that users need not name the domain.
      Where a domain and its subclass both do, the subclass is taken.
    - `state_dict()` and `load_state_dict(state)`, a dict of JSON values: what `load` learnt, such
      as the columns. It is stored with the run, and given back before `decode`.
    - `opens_as`: the name of the installed domain that can open a run from that state alone, when
      the run was given an object. A subclass does not inherit it.
    - `alternatives(seeds)`: other readings of the same seeds, tried if a model refuses the first.
    - `feature_names`: of the columns that models get, to check against an estimator's own.
    - `to_frame(inputs)`: a batch as a pandas data frame of those columns, for models that ask.
    - `noise(like, generator)`: a batch of meaningless inputs, to set coverage beside.
    - `describe(seed, record, recipe) -> str`: the change, in words.
    - `changes(seed, record)`: a dict from each changed feature to its value before and after.
    - `size(seed, record) -> float` and `size_unit`: how large the change is, to rank faults by.
    - `similarity(seed, record) -> float`: 1 for the same input, and less for others.
    - `render(record, outputs=None)`: a Pillow image. Given the models' outputs it may draw them
      too, in the colours that `colours(count)` gives.
    - `to_array(record)`: the row that `export` puts in an .npz file.
    - `to_cells(record)`: a dict of the columns that `export` adds to a .csv file.
    - `save(record, stem) -> Path`: write the record as a file of the domain's own format.
    - `picture(finding)`: a Pillow image of the seed, the finding and the models' answers.
    """

    def load(self, source: Any) -> Sequence[Any]:
        """Records, best read lazily.

        The result may have `names` and `labels`, one for each, and `skipped`: for each input that
        could not be read, its place in the source → a message with its name, cause and cure. Where
        names are paths, `folder` is where they start.
        """

    def to_tensor(self, records: Sequence[Any]) -> Tensor:
        """The batch that models receive: `[inputs, ...]`."""

    def snap(self, inputs: Tensor) -> Tensor:
        """The nearest inputs that can be stored."""

    def encode(self, inputs: Tensor, seeds: Sequence[Any]) -> list[bytes]:
        """Each row's stored form. Its seed's record supplies what a tensor cannot hold."""

    def decode(self, stored: bytes) -> Any:
        """The record. This must work without `load` having been called."""
