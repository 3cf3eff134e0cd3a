from collections.abc import Mapping
from typing import Any, ClassVar

from dxkit.protocols import Search, Setup
from dxkit_strategies.scores.climbing import Climb
from dxkit_strategies.scores.corners import Blocks, Rays, is_box
from dxkit_strategies.scores.trying import keep_trying


class Scores:
    """Keep each change that brings the models' answers nearer to a fault. Needs no gradients.

    Where each value has its own range, as under linf, it flips blocks of values between their ends.
    Elsewhere it climbs by the constraint's own random moves. Each input that is tried is one step,
    and a seed gets 200 unless --steps says otherwise.
    """

    uses_mutators = True
    defaults: ClassVar[Mapping[str, Any]] = {"steps": 200}

    def prepare(self, setup: Setup) -> None:
        self._setup = setup

    def run(self, search: Search) -> None:
        setup = self._setup
        if setup.mutators or not is_box(search.constraint, setup.sample.seeds):
            keep_trying(search, Climb(search, setup))
        elif set(setup.kinds.values()) == {"classes"}:
            keep_trying(search, Rays(search, setup))
        else:
            keep_trying(search, Blocks(search, setup))
