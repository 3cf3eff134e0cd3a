"""The seeds that gradient ascent has in hand, and the order in which it takes them up."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from dxkit.protocols.case import Case, Rows, join_rows, select_rows
from dxkit.protocols.strategy import Search

# Seeds that are put off may hold this much, so that memory does not grow with their number.
WAITING_BYTES = 24 * 2**20


@dataclass
class Flight:
    """Seeds, with the state of the constraint, of landing, of the roster and of each objective."""

    case: Case
    moves: Rows
    landing: Rows
    duty: Rows
    aims: list[Rows]

    def __len__(self) -> int:
        return len(self.case)

    def __getitem__(self, which: Tensor | slice) -> "Flight":
        if isinstance(which, Tensor):
            if which.all():
                return self
            which = which.nonzero()[:, 0]
        moves, landing, duty, *aims = (select_rows(one, which) for one in self._states())
        return Flight(self.case[which], moves, landing, duty, aims)

    @staticmethod
    def joined(parts: list["Flight"]) -> "Flight":
        if len(parts) == 1:
            return parts[0]
        moves, landing, duty, *aims = map(join_rows, *(part._states() for part in parts))
        case = sum((part.case for part in parts[1:]), parts[0].case)
        return Flight(case, moves, landing, duty, aims)

    def bytes(self) -> int:
        return self.case.seeds.nbytes + sum(
            v.nbytes for one in self._states() for v in one.values()
        )

    def _states(self) -> list[Rows]:
        return [self.moves, self.landing, self.duty, *self.aims]


class Queue:
    """If `wide`, new seeds come first, then those that looked promising, and then the rest.

    Otherwise each seed stays in the batch until it is done, and a new one takes its place.
    """

    def __init__(self, search: Search, start: Callable[[Case], Flight], wide: bool) -> None:
        self._search, self._start, self._wide = search, start, wide
        self._soon, self._later = deque[Flight](), deque[Flight]()
        self._bytes, self._deep = 0, False

    def next(self) -> Flight | None:
        room, parts, self._deep = self._search.batch_size, [], False
        if self._wide and self._bytes < WAITING_BYTES and (case := self._search.take(room)):
            return self._start(case)
        line, self._deep = self._soon or self._later, not self._soon
        while line and room:
            parts.append(line.popleft())
            if len(parts[-1]) > room:
                line.appendleft(parts[-1][room:])
                parts[-1] = parts[-1][:room]
            room, self._bytes = room - len(parts[-1]), self._bytes - parts[-1].bytes()
        if not self._wide and (case := self._search.take(room)):
            parts.append(self._start(case))
        return Flight.joined(parts) if parts else None

    def put(self, flight: Flight, promising: Tensor) -> None:
        """The rest are finished a batch at a time, since a stop loses an open seed's steps."""
        self._bytes += flight.bytes()
        if promising.any():
            self._soon.append(flight[promising])
        if not promising.all():
            (self._later.appendleft if self._deep else self._later.append)(flight[~promising])
