"""Read inputs as Python programs hold them: in a list, a `Dataset` or a `DataLoader`."""

import itertools
import logging
import random
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils import data

from dxkit.errors import InputError, one_line

log = logging.getLogger("dxkit")

CACHE_BYTES = 2**28
# What has no length must be read to its end, and held.
MOST_STREAMED, MOST_STREAMED_BYTES = 200_000, 2**31
FIRST, READ_TWICE = 16, 4
_INPUTS = ("image", "img", "pixel_values", "input_ids", "input_values", "inputs", "input", "x")
_LABELS = ("label", "labels", "target", "y")
_AS_LIST = "list(itertools.islice(data, N))"


class _Item(NamedTuple):
    input: Any
    label: int | str | None
    further: Mapping[str, Any]


class Items(Sequence[Any]):
    """The inputs in a list, a `Dataset` or a `DataLoader`, each an array or a Pillow image.

    An item is an input, a pair of an input and its label, or a dict, in which `key` names the
    input. A `Dataset` with a length is read as it is used, and each item's random draws are fixed.
    A `DataLoader` is read without its shuffling. Records can pass on `labels` and `further`.
    """

    def __init__(self, source: Any, key: str | None = None) -> None:
        self.name, self._key = f"The given {type(source).__name__}", key
        self._cache: dict[int, _Item] = {}
        self._marks: dict[int, int] = {}
        self._room, self._targets = CACHE_BYTES, list[Any]()
        with _explained(self.name):
            items, shuffled = _unloaded(source, self.name)
            self._items = items if _has_places(items) else _gathered(items, self.name)
        self._lazy = not isinstance(self._items, list | tuple)
        if shuffled:
            log.info("%s shuffles, so its items are taken in its dataset's order.", self.name)
        if self._lazy:
            self._look_for_chance()

    @staticmethod
    def accepts(source: Any) -> bool:
        """Whether it is a kind of object that holds items."""
        from_hugging_face = type(source).__module__.startswith("datasets.")
        held = isinstance(source, list | tuple | data.Dataset | data.DataLoader)
        return held or (from_hugging_face and not isinstance(source, Mapping))

    @staticmethod
    def peek(source: Any) -> Any:
        """The first input, for `recognises`; or `None`, if it holds no arrays or images."""
        if not Items.accepts(source):
            return None
        try:
            with _fixed_draws(0):
                items = _unloaded(source, "")[0]
                item = items[0] if _has_places(items) else next(iter(items))
        except StopIteration:
            return None
        except Exception:  # Loading says what is wrong, and any array leads there.
            return None if isinstance(source, list | tuple) else np.zeros(1)
        whole = item[0] if _is_pair(item) else item
        if isinstance(whole, Mapping):
            whole = whole.get(next(iter(_input_names(whole)), None))
        return _as_input(whole)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._item(range(len(self))[index]).input

    @property
    def at_hand(self) -> range:
        """The places to learn sizes and ranges from: all, or the first few of a `Dataset`."""
        return range(min(len(self), FIRST) if self._lazy else len(self))

    @cached_property
    def labels(self) -> Sequence[Any]:
        """Each item's class, or nothing. A `Dataset`'s `targets` serve if they fit its items."""
        if not self:
            return []
        labelled = self._item(0).label is not None
        if self._lazy and (targets := _targets_of(self._items)):
            tried = (*self._cache, len(self) // 2, len(self) - 1)
            if not labelled or all(self._item(at).label == targets[at] for at in tried):
                self._targets = targets if labelled else []
                return targets
        return _Column(len(self), lambda at: self._item(at).label) if labelled else []

    @property
    def further(self) -> Mapping[str, Sequence[Any]]:
        """What else the items hold, by name, if they are dicts."""

        def column(name: str) -> _Column:
            return _Column(len(self), lambda at: self._further(at, name))

        return {name: column(name) for name in (self._item(0).further if self else ())}

    def _further(self, index: int, name: str) -> Any:
        first, own = (self._item(at).further.get(name) for at in (0, index))
        if own is None or first is None or np.shape(own) != np.shape(first):
            raise InputError(
                f"{self.name}: item {index} lacks {name}, or has it in another shape than item 0. "
                "Give every item the same, padded if need be."
            )
        return own

    def _item(self, index: int) -> _Item:
        if not self._lazy:
            return self._unpacked(self._items[index], index)
        if index in self._cache:
            return self._cache[index]
        item = self._read(index)
        if (size := _bytes(item)) <= self._room:
            self._cache[index], self._room = item, self._room - size
        return item

    def _read(self, index: int) -> _Item:
        with _explained(f"{self.name}: item {index}"), _fixed_draws(index):
            item = self._unpacked(_copied(self._items[index]), index)
        if self._marks.setdefault(index, mark := _mark(item)) != mark:
            raise InputError(
                f"{self.name} gives another item {index} each time, so a finding's seed could not "
                "be read again. Turn its augmentation off, or give its items as a list."
            )
        if self._targets and item.label != self._targets[index]:
            raise InputError(
                f"{self.name} gives item {index} the label {item.label}, and lists it as "
                f"{self._targets[index]} among its targets. Make them agree, or pass labels=."
            )
        return item

    def _look_for_chance(self) -> None:
        tried = range(min(len(self), READ_TWICE))
        for index in tried:
            self._item(index)
            self._read(index)
        with _explained(self.name), _fixed_draws(len(self)):
            marks = (_mark(self._unpacked(self._items[at], at)) for at in tried)
            varies = any(mark != self._marks[at] for at, mark in enumerate(marks))
        if varies:
            log.warning(
                "%s changes its items at random, so one fixed draw of each is used. To use them "
                "as they are, turn its augmentation off.",
                self.name,
            )

    def _unpacked(self, item: Any, index: int) -> _Item:
        whole, label, further = item, None, {}
        if _is_pair(item):
            whole, label = item[0], item[1] if len(item) > 1 else None
            if len(item) > 2:
                raise InputError(
                    f"{self.name} has items of {len(item)} parts, and it is not plain which is "
                    "the label. Give pairs of an input and its label, or dicts."
                )
        if isinstance(whole, Mapping):
            names = [self._key] if self._key else _input_names(whole)
            if len(names) != 1 or names[0] not in whole:
                raise InputError(
                    f"{self.name}: it is not plain which part of item {index} is the input. "
                    f"Choose with the domain's key=NAME, from: {', '.join(map(str, whole))}."
                )
            further = {str(name): _plain(one) for name, one in whole.items() if name != names[0]}
            label = next((whole[name] for name in _LABELS if name in further), label)
            whole = whole[names[0]]
        if (found := _as_input(whole)) is None:
            raise InputError(
                f"{self.name}: item {index} holds a {type(whole).__name__}. Give arrays of "
                "numbers, tensors or Pillow images."
            )
        return _Item(found, _as_label(label), further)


class _Column(Sequence[Any]):
    def __init__(self, length: int, read: Callable[[int], Any]) -> None:
        self._length, self._read = length, read

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._read(range(self._length)[index])


@contextmanager
def _fixed_draws(seed: int) -> Iterator[None]:
    """The global generators, which augmentation draws from, are seeded and then put back."""
    python, numpy, own = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(own)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The user's code may raise anything.
        raise InputError(f"{what} cannot be read: {one_line(error)}. Mend it.") from error


def _has_places(items: Any) -> bool:
    streamed = isinstance(items, data.IterableDataset | _Unbatched)
    return not streamed and hasattr(type(items), "__len__")


def _unloaded(source: Any, name: str) -> tuple[Any, bool]:
    """A loader's items, one by one, and whether it would have shuffled them."""
    if not isinstance(source, data.DataLoader):
        return source, False
    items, shuffled = source.dataset, False
    if not isinstance(items, data.IterableDataset):
        first, second = (_drawn(source, seed) for seed in (0, 1))
        shuffled = first != second or isinstance(source.sampler, data.RandomSampler)
        if shuffled and (first := sorted(first)) != sorted(second):
            raise InputError(f"{name} draws other items each time. Give its dataset instead.")
        items = (
            items if first == list(range(len(first))) == _all(items) else data.Subset(items, first)
        )
    if source.collate_fn in (data.default_collate, data.default_convert):
        return items, shuffled
    size = source.batch_size or (1 if source.batch_sampler else None)
    again = data.DataLoader(items, size, collate_fn=source.collate_fn)
    return _Unbatched(again), shuffled


def _all(items: Any) -> list[int]:
    return list(range(len(items))) if _has_places(items) else []


def _drawn(loader: "data.DataLoader[Any]", seed: int) -> list[int]:
    with _fixed_draws(seed):
        # The last batch counts, even where training drops it.
        own = loader.batch_size is None and loader.batch_sampler
        return list(map(int, itertools.chain.from_iterable(own) if own else loader.sampler))


class _Unbatched:
    """The rows of the batches that a loader's own `collate_fn` makes."""

    def __init__(self, loader: "data.DataLoader[Any]") -> None:
        self._loader = loader

    def __iter__(self) -> Iterator[Any]:
        for batch in self._loader:
            yield from _rows(batch) if self._loader.batch_size else [batch]


def _rows(batch: Any, top: bool = True) -> list[Any]:
    if isinstance(batch, Mapping):
        columns = (_rows(one, False) for one in batch.values())
        return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
    if top and isinstance(batch, list | tuple):
        if not all(isinstance(one, Tensor | np.ndarray | Mapping | list | tuple) for one in batch):
            return list(batch)
        return list(zip(*(_rows(one, False) for one in batch), strict=True))
    return list(batch)


def _gathered(stream: Iterable[Any], name: str) -> list[Any]:
    items, size = [], 0
    with _fixed_draws(0):
        for item in stream:
            items.append(_copied(item))
            size += _bytes(items[-1])
            if len(items) > MOST_STREAMED or size > MOST_STREAMED_BYTES:
                raise InputError(
                    f"{name} must be read whole, and is past the limit of {MOST_STREAMED:,} items "
                    f"or {MOST_STREAMED_BYTES >> 30} GiB. Give its first ones: {_AS_LIST}."
                )
    with _fixed_draws(0):
        again = [_mark(one) for one in itertools.islice(stream, READ_TWICE)]
    if again != [_mark(one) for one in items[:READ_TWICE]]:
        raise InputError(
            f"{name} gives other items each time that it is read. Give them as a list: {_AS_LIST}."
        )
    return items


def _targets_of(dataset: Any) -> list[Any]:
    if type(dataset) is data.Subset:
        every = _targets_of(dataset.dataset)
        return [every[int(at)] for at in dataset.indices] if every else []
    if getattr(dataset, "target_transform", None) is not None:
        return []
    for own in map(_plain, (getattr(dataset, "targets", None), getattr(dataset, "labels", None))):
        if isinstance(own, list | tuple | np.ndarray) and len(own) == len(dataset):
            targets = [_as_label(one) for one in own]
            return [] if None in targets else targets
    return []


def _is_pair(item: Any) -> bool:
    """And not a row of numbers, or of such rows."""
    if not isinstance(item, list | tuple) or not item or isinstance(item[0], Number):
        return False
    return isinstance(item, tuple) or not all(isinstance(one, list) for one in item)


def _input_names(item: Mapping[Any, Any]) -> list[Any]:
    if usual := [name for name in _INPUTS if name in item and _as_input(item[name]) is not None]:
        return usual[:1]
    return [name for name in item if name not in _LABELS and _as_input(item[name]) is not None]


def _plain(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    value = value.detach().cpu()
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy()


def _as_input(value: Any) -> Any:
    if isinstance(value, Image.Image):
        return value
    try:
        array = np.asarray(_plain(value))
    except (TypeError, ValueError):
        return None
    return array if array.ndim and array.dtype.kind in "biuf" else None


def _as_label(value: Any) -> int | str | None:
    """A class's name, its number or its one-hot row. A mask or a quantity is no label."""
    if value is None or isinstance(value, str | int):
        return int(value) if isinstance(value, bool) else value
    if not isinstance(row := _as_input([_plain(value)]), np.ndarray):
        return None
    if row.size == 1:
        return int(row.item()) if float(row.item()).is_integer() else None
    one_hot = row.ndim == 2 and np.count_nonzero(row) == 1 == row.sum()
    return int(row.argmax()) if one_hot else None


def _copied(item: Any) -> Any:
    """A dataset may fill one buffer again for each item, and a view may hold a large array."""
    if isinstance(item, Mapping):
        return {name: _copied(one) for name, one in item.items()}
    if _is_pair(item):
        return tuple(map(_copied, item))
    return np.array(_plain(item)) if isinstance(item, Tensor | np.ndarray) else item


def _parts(item: Any) -> Iterator[np.ndarray]:
    if isinstance(item, Mapping) or _is_pair(item):
        for one in item.values() if isinstance(item, Mapping) else item:
            yield from _parts(one)
    elif (part := _as_input([item] if isinstance(item, Number) else item)) is not None:
        yield np.asarray(part)


def _bytes(item: Any) -> int:
    return sum(part.nbytes for part in _parts(item))


def _mark(item: Any) -> int:
    return zlib.crc32(b"".join(part.tobytes() for part in _parts(item)))
