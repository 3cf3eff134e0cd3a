import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dxkit import tools
from dxkit.protocols import Ascent
from dxkit.registry import Registry
from dxkit_image.constraints.squares import best_corners
from dxkit_image.domain import Images
from tests import independent

REGISTRY = Registry()


def ascent(gradient, taken=0, size=None):
    steps = torch.zeros(len(gradient), dtype=torch.long) + taken
    return Ascent(gradient, steps, 12, size, torch.Generator().manual_seed(0))


def as_pixels(images):
    return (images * 255).round().permute(0, 2, 3, 1).numpy()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "place"),
    [
        ("linf:eps=9", ""),
        ("light:max=40", ""),
        *(("occlusion:size=3", f",place={place}") for place in ("gradient", "random", "corner")),
        *(("blackout:size=2,count=3", f",place={place}") for place in ("gradient", "random")),
    ],
)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.sampled_from([1, 3]), st.integers(3, 9), st.integers(3, 9)),
    size=st.sampled_from([None, 0.4, 10, 5000]),
)
def test_no_gradient_leads_outside_the_limit(spec, place, seed, shape, size):
    generator = torch.Generator().manual_seed(seed)
    seeds = torch.randint(256, (2, *shape), generator=generator) / 255
    constraint = REGISTRY.make("constraint", spec + place)
    state = constraint.start(untouched := seeds.clone())
    assert torch.equal(constraint.inputs(state), seeds)
    for taken in range(12):
        state = constraint.step(
            state, ascent(torch.randn(seeds.shape, generator=generator), taken, size)
        )
        inputs = Images().snap(constraint.inputs(state))
        recipes = constraint.recipes(state) if hasattr(constraint, "recipes") else [{}] * 2
        assert constraint.contains(seeds, inputs, recipes).all()
        for pair in zip(as_pixels(seeds), as_pixels(inputs), strict=True):
            assert independent.within(spec, *pair)
    assert torch.equal(untouched, seeds)


@pytest.mark.parametrize(
    ("spec", "changes", "recipe", "inside"),
    [
        ("linf:eps=9", {(0, 0): 9, (3, 3): -9}, {}, True),
        ("linf:eps=9", {(0, 0): -10}, {}, False),
        ("light:max=40", {...: -40}, {}, True),
        ("light:max=40", {...: 41}, {}, False),
        ("light:max=40", {...: 5, (1, 1): 1}, {}, False),
        ("occlusion:size=3", {(1, 1): 99, (3, 3): -99}, {}, True),
        ("occlusion:size=3", {(1, 1): 1, (1, 4): 1}, {}, False),
        ("occlusion:size=3", {(1, 1): 1, (4, 1): 1}, {}, False),
        ("blackout:size=2,count=2", {(0, 1): -9, (4, 4): -9}, {"corners": [[0, 0], [3, 3]]}, True),
        ("blackout:size=2,count=2", {(0, 1): 1}, {"corners": [[0, 0]]}, False),
        ("blackout:size=2,count=1", {(0, 0): -9, (0, 2): -9}, {"corners": [[0, 0]]}, False),
        ("blackout:size=2,count=1", {(0, 0): -9, (4, 4): -9}, {"corners": [[0, 0], [3, 3]]}, False),
    ],
)
def test_both_checks_know_the_edge_of_the_limit(spec, changes, recipe, inside):
    seed = np.full((6, 6), 100)
    image = seed.copy()
    for where, change in changes.items():
        image[where] += change
    pair = (torch.tensor(one)[None, None] / 255 for one in (seed, image))
    assert REGISTRY.make("constraint", spec).contains(*pair, [recipe]).item() == inside
    assert independent.within(spec, seed, image) == inside


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("linf:eps=15", [[15, -10], [5, 0]]),
        ("light:max=51", [[4, 4], [4, 4]]),
        ("occlusion:size=1,place=corner", [[20, 0], [0, 0]]),
        ("blackout:size=1,count=1", [[0, -10], [0, 0]]),
    ],
)
def test_the_papers_fixed_step_by_hand(spec, expected):
    seeds, gradient = torch.full((1, 1, 2, 2), 100 / 255), torch.tensor([[[[2, -1], [0.5, 0]]]])
    constraint = REGISTRY.make("constraint", spec)
    moved = constraint.inputs(constraint.step(constraint.start(seeds), ascent(gradient, size=10)))
    assert (as_pixels(moved)[0, ..., 0] - 100).tolist() == expected


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_the_best_square_is_that_of_a_plain_search(seed, size):
    gain = torch.randn(5, 8, generator=torch.Generator().manual_seed(seed))
    corners = [[top, left] for top in range(6 - size) for left in range(9 - size)]
    best = max(corners, key=lambda at: gain[at[0] : at[0] + size, at[1] : at[1] + size].sum())
    assert best_corners(gain[None], size).tolist() == [best]


def test_a_first_mutation_blacks_out_only_the_place_that_it_drew():
    blackout, white = tools.make("constraint", "blackout:size=2,count=3"), torch.ones(50, 1, 9, 9)
    state = blackout.mutate(blackout.start(white), torch.Generator().manual_seed(0))
    assert (blackout.inputs(state) == 0).flatten(1).sum(1).tolist() == [4] * 50
