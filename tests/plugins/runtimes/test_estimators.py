"""Models that take a data frame, and rules that a schema cannot say."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import dxkit
import dxkit_doctor
import dxkit_triage
from dxkit import testing, tools
from dxkit_tabular import Columns, Table

JOBS = ["clerk", "farmer", "pilot"]
ONE_HOT = {"columns": {"job": {"values": JOBS, "encoding": "one-hot"}}}


@pytest.fixture
def people():
    draw = np.random.default_rng(0)
    columns = {"age": draw.integers(20, 60, 90), "job": JOBS * 30}
    return pd.DataFrame(columns | {"debt": draw.uniform(0, 4, 90).round(2)}, index=range(100, 190))


def score(people):
    return people.age + 15 * people.job.str.contains("pilot") - 5 * people.debt


def pipeline(people):
    """It takes a code for an unknown category, and says nothing."""
    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    encoder = make_column_transformer((make_pipeline(*steps), ["job"]), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression(max_iter=999)).fit(people, score(people) > 35)


def network(rows):
    return (rows @ torch.tensor([1, 0, 0, 12, -5.0]) - 35)[:, None] * torch.tensor([0, 1])


@pytest.mark.slow
@pytest.mark.parametrize("padding", ["", " "])
def test_findings_split_the_real_pipeline(padding, people):
    fitted = pipeline(people.assign(job=padding + people.job)[["debt", "job", "age"]])
    models = {"pipeline": fitted, "network": network}
    run = dxkit.run(models, people, domain=Table(ONE_HOT), out="run")
    rows = pd.DataFrame([dict(one.input) for one in run])
    theirs = fitted.predict(rows.assign(job=padding + rows.job)[["debt", "job", "age"]])
    by_hand = rows.age + 12 * (rows.job == "pilot") - 5 * rows.debt > 35
    assert len(run) > 20 and (theirs != by_hand).all()
    assert dxkit.replay("run", models).reproduced == len(run)
    assert run[0].seed_name == f"row {100 + run[0].seed_index}"


def test_a_function_may_ask_for_a_frame_and_an_estimator_may_want_codes(people, caplog):
    codes = people.assign(job=people.job.map(JOBS.index))
    coded = Ridge().fit(codes, score(people))
    asking = dxkit.Model(lambda frame: score(frame).to_numpy(), frame=True)
    exam = tools.examine({"asking": asking, "coded": coded}, people)
    (case,) = exam.cases()
    assert case.outputs["asking"][:, 0].tolist() == pytest.approx(list(score(people)), abs=1e-4)
    assert case.outputs["coded"][:, 0].tolist() == pytest.approx(coded.predict(codes), abs=1e-4)
    assert exam.models["coded"].kind == "values" and "No encoder" not in caplog.text

    tools.examine(pipeline(people), people.assign(job=people.job.str.upper()))
    assert "knows texts such as 'CLERK'" in caplog.text
    with pytest.raises(dxkit.InputError, match="rules for: debt"):
        tools.examine(coded, people[["age", "job"]])


def test_a_network_that_looks_codes_up_is_checked_and_its_blind_columns_named(people, caplog):
    def looking_up(rows):
        jobs = torch.nn.functional.one_hot(rows[:, 1].round().long(), 3)
        return network(torch.cat([rows[:, :1], jobs, rows[:, 2:]], 1))

    guesses = np.arange(90) % 2  # So poor that other scalings of the columns are tried.
    assert dxkit_doctor.check(looking_up, people, labels=guesses).models[0].gradient == "right"
    dxkit.run(looking_up, people, oracle="changed", out="run")
    assert "No gradient reaches the columns job" in caplog.text


class NoYoungerPilots(Columns):
    def allows(self, seed, row):
        return row["job"] != "pilot" or (seed["job"] == "pilot" and row["age"] >= seed["age"])


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["gradient", "fuzz"])
def test_a_rule_of_ones_own_holds_also_after_shrinking(strategy, people):
    settings = {"domain": Table(ONE_HOT), "oracle": "changed", "strategy": strategy, "steps": 12}
    free, rule = dxkit.run(network, people, out="free", **settings), NoYoungerPilots(count=2)
    assert not all(rule.allows(one.seed, one.input) for one in free)
    run = dxkit.run(network, people, constraints=rule, out="run", **settings)
    dxkit_triage.shrink(run, network, constraints=rule)
    assert len(run) > 0.8 * len(free)
    assert all(rule.allows(one.seed, one.input) for one in [*run, *run.originals])
    testing.check_constraint(rule, models=network, seeds=people, **settings)
