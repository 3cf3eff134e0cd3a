import dxkit
from tests.conftest import ZOO, stored

# Sections are many, so nearly every new finding adds some, and each round has work to do.
GUIDED = {"constraints": "occlusion:size=8,place=random", "criteria": "kmnc:k=4,layers=output"}


def search(digits, out, **settings):
    return dxkit.run(ZOO[1:], digits[:4], train=digits[:200], out=out, **GUIDED | settings)


def lowest(values):
    return min(value for criteria in values.values() for value in criteria.values())


def test_cycling_ends_after_a_round_that_adds_nothing(digits):
    once, cycled = search(digits, "once"), search(digits, "cycled", until_coverage=1)
    assert (once.summary()["ending"], cycled.summary()["ending"]) == ("finished", "plateau")
    assert len(cycled) > 4 >= len(once)
    assert len(set(stored(cycled))) == len(cycled)
    assert lowest(cycled.summary()["coverage"]) > lowest(once.summary()["coverage"])


def test_cycling_stops_at_the_coverage_asked_for(digits):
    whole = search(digits, "whole", until_coverage=1).summary()
    goal = (lowest(whole["seed_coverage"]) + lowest(whole["coverage"])) / 2
    part = search(digits, "part", until_coverage=goal).summary()
    assert part["ending"] == "coverage"
    assert lowest(part["coverage"]) >= goal
    assert 0 < part["findings"] < whole["findings"]


def test_a_repeated_finding_is_not_stored_again(digits):
    # Nothing here is random, so the second round retraces the first.
    settings = {"constraints": "occlusion:size=8", "objectives": "margin", "until_coverage": 1}
    run = search(digits, "r", **settings)
    assert len(set(stored(run))) == len(run) > 4
