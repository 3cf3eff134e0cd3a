import numpy as np
import pandas as pd
import pytest
import torch

import dxkit
from dxkit_zoo.loader import load

TOWNS = ["east", "north", "south"]


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    columns = {"income": random.integers(0, 100, 80), "debt": random.integers(0, 50, 80)}
    return pd.DataFrame(columns).assign(sex=["f", "m"] * 40, town=(TOWNS * 27)[:80])


def lender(sex=4.0, town=0.0):
    """Yes if income - debt + 4 for a man is over 30.5."""
    weights = torch.tensor([1.0, -1, sex, town])
    return {"lender": lambda rows: (rows @ weights - 30.5)[:, None] * torch.tensor([0, 1])}


def says_yes(row, **weights):
    numbers = [row["income"], row["debt"], row["sex"] == "m", TOWNS.index(row["town"])]
    return bool(lender(**weights)["lender"](torch.tensor([numbers]).float())[0, 1] > 0)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["gradient", "tree", "fuzz", "random"])
def test_a_finding_is_a_pair_that_differs_only_where_protected(strategy, people):
    settings = {"oracle": "fairness:protected=sex", "strategy": strategy, "steps": 15}
    run = dxkit.run(lender(), people, constraints="columns:count=1", out="run", **settings)
    on_real_rows = (people.income - people.debt).between(27, 30).sum()
    assert run.summary()["already_disagree"] == on_real_rows > 0
    assert len(run) > (70 if strategy == "gradient" else 10)
    for finding in run:
        row, (counterpart,) = finding.input, finding.companions.values()
        assert list(counterpart.changes_from(row)) == ["sex"] and row["sex"] == finding.seed["sex"]
        assert len(row.changes_from(finding.seed)) == 1 and says_yes(row) != says_yes(counterpart)
    assert dxkit.replay(run, lender()).reproduced == len(run)
    arrays = np.load(dxkit.export(run, "pairs.npz"))
    assert (arrays["inputs"] != arrays["twin"]).any(0).tolist() == [False, False, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["gradient", "tree"])
def test_a_model_that_ignores_the_column_gives_none(strategy, people):
    settings = {"oracle": "fairness:protected=sex", "strategy": strategy, "out": "run"}
    summary = dxkit.run(lender(sex=0, town=3), people, **settings).summary()
    assert summary["findings"] == summary["already_disagree"] == 0


def test_every_value_of_several_columns_is_tried(people):
    weights = {"sex": 0, "town": 2}
    run = dxkit.run(lender(**weights), people, oracle="fairness:protected=sex+town", out="run")
    assert len(run) > 60
    for finding in run:
        rows = [finding.input, *finding.companions.values()]
        assert len({(row["sex"], row["town"]) for row in rows}) == len(rows) == 6
        assert len({says_yes(row, **weights) for row in rows}) == 2


def test_a_column_that_is_not_there_is_refused(people):
    with pytest.raises(dxkit.InputError, match=r"no column named gender.*sex"):
        dxkit.run(lender(), people, oracle="fairness:protected=gender", out="run")


def test_the_demo_on_adult(cli, data):
    result = cli("demo", "fairness", "--data", data, "--out", "run", "--limit", 300)
    run, network = dxkit.Run("run"), load("adult").function
    real = run.summary()["already_disagree"]
    assert f"Real rows, unchanged: {real} of 300" in result.stdout and "header" not in result.stderr
    assert len(run) >= 0.93 * (300 - real)
    arrays = np.load(dxkit.export(run, "pairs.npz"))
    first, second = (network(torch.tensor(arrays[key]).float()) for key in ("inputs", "twin"))
    assert (first.argmax(1) != second.argmax(1)).all()
    assert all(len(one.input.changes_from(one.seed)) <= 2 for one in run)


def test_the_tree_refuses_a_regression(people):
    models = [dxkit.Model(lambda rows, k=k: k * rows[:, :1], outputs="values") for k in (1, 1.001)]
    with pytest.raises(dxkit.InputError, match="tree is for classifiers"):
        dxkit.run(models, people, strategy="tree", oracle="tolerance", out="run")
