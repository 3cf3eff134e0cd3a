"""LightGBM and XGBoost, as objects and from their files, against their own `predict`."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import dxkit
from dxkit import tools
from dxkit_tabular import Table

ADULT = "age,work class,weight,school,years,married,job,family,race,sex,gain,loss,hours,land,label"


def fitted(rows, labels, trees=8):
    light = lightgbm.LGBMClassifier(n_estimators=trees, min_data_per_group=5, verbose=-1, n_jobs=1)
    extreme = xgboost.XGBClassifier(n_estimators=trees, enable_categorical=True, n_jobs=1)
    return light.fit(rows, labels), extreme.fit(rows, labels)


def saved(frame, suffix):
    path = Path(f"rows.{suffix}")
    getattr(frame, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path, index=False)
    return path


def outputs(models, seeds, **settings):
    cases = list(tools.examine(models, seeds, **settings).cases())
    return {name: np.concatenate([one.outputs[name] for one in cases]) for name in models}


@pytest.fixture(scope="module")
def shop():
    """No category is in sorted order, and float32 would give many rows the same `time`."""
    draw = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "time": 1.7e9 + draw.integers(0, 200, 300) + 0.25,
            "the town": pd.Categorical(draw.choice(["b", "a", "?", None], 300), ["b", "?", "a"]),
            "zone": pd.Categorical(draw.choice([30, 10, 20], 300), [30, 10, 20]),
            "size": pd.Categorical(draw.choice(["S", "M", "L"], 300), ["S", "M", "L"], True),
            "debt": np.where(draw.random(300) < 0.2, np.nan, draw.normal(size=300).round(3)),
        }
    )
    score = (rows.time > 1.7e9 + 90) * 1 + (rows["the town"] == "a") + (rows.zone == 10)
    score += rows.debt.isna() * 1 + (rows["size"] == "L")
    return rows, *fitted(rows, (score + draw.normal(0, 0.5, 300) > 1.5) * 1)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", None])
def test_every_form_gives_what_predict_does(suffix, shop):
    rows, light, extreme = shop
    rows = rows[rows["the town"].notna()] if suffix in ("csv", "xlsx") else rows
    light.booster_.save_model("light.txt")
    Path("windows.txt").write_bytes(Path("light.txt").read_bytes().replace(b"\n", b"\r\n"))
    for name in ("x.json", "x.ubj"):
        extreme.save_model(name)
    forms = {
        light: [light, light.booster_, "lightgbm:light.txt", "lightgbm:windows.txt"],
        extreme: [extreme, extreme.get_booster(), "xgboost:x.json", "x.ubj"],
    }
    seeds = saved(rows, suffix) if suffix else rows
    for own, given in forms.items():
        for found in outputs({f"m{at}": one for at, one in enumerate(given)}, seeds).values():
            assert np.exp(found) == pytest.approx(own.predict_proba(rows), abs=1e-6)


def test_boosters_fitted_on_arrays_regress_on_exact_cells(shop):
    rows = shop[0][["time", "debt"]].to_numpy()
    data = {"data": rows, "label": rows[:, 0] - 1.7e9}
    light = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(**data), 5)
    extreme = xgboost.train({"nthread": 1}, xgboost.DMatrix(**data), 5)
    found = outputs({"light": light, "extreme": extreme}, rows)
    assert found["light"][:, 0] == pytest.approx(light.predict(rows), rel=1e-6)
    assert found["extreme"][:, 0] == pytest.approx(extreme.predict(xgboost.DMatrix(rows)))


@pytest.mark.slow
def test_findings_hold_for_the_boosters_and_replay_from_their_files(shop, cli):
    rows, light, extreme = shop
    seeds = rows.assign(label=np.where(light.predict(rows), "yes", "no"))
    models = {"light": light, "extreme": extreme}
    run = dxkit.run(models, seeds, strategy="fuzz", steps=10, out="run")
    found = pd.DataFrame([dict(one.input) for one in run])[rows.columns].astype(rows.dtypes)
    assert len(run) > 10 and (light.predict(found) != extreme.predict(found)).all()
    assert found.isna().equals(
        rows.iloc[[one.seed_index for one in run]].isna().set_axis(found.index)
    )
    assert found.debt.isna().any() and "yes" in str(run) and "neuron" not in str(run)
    light.booster_.save_model("light.txt")
    extreme.save_model("extreme.ubj")
    files = {"light": "lightgbm:light.txt", "extreme": "extreme.ubj"}
    assert dxkit.replay("run", files).reproduced == len(run)
    assert cli("export", "run", "found.csv").exit_code == 0
    assert pd.read_csv("found.csv").debt.isna().tolist() == found.debt.isna().tolist()


@pytest.mark.parametrize("spec", ["lightgbm:m.txt", "xgboost:m.txt", "xgboost:m.json", "no.ubj"])
def test_a_file_that_is_no_model_is_refused(spec, shop):
    Path("m.txt").write_text(shop[1].booster_.model_to_string()[:2000])
    Path("m.json").write_text('{"learner": 3')
    with pytest.raises(dxkit.InputError, match=spec.rpartition(":")[2]):
        tools.examine(spec, shop[0])


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "csv"])
def test_on_adult_they_disagree_just_where_their_own_predict_does(suffix, data):
    reading = {"names": ADULT.split(","), "na_values": "?", "skipinitialspace": True}
    adult = pd.read_csv(data / "adult/adult.data.gz", **reading)
    for name in adult.select_dtypes(exclude="number"):
        adult[name] = pd.Categorical(adult[name], adult[name].dropna().unique())
    rows = adult.drop(columns="label")
    light, extreme = fitted(rows[:8000], adult.label.cat.codes[:8000], trees=20)
    rows = rows[-3000:].reset_index(drop=True)
    theirs = np.flatnonzero(light.predict(rows) != extreme.predict(rows))
    found = outputs({"light": light, "extreme": extreme}, saved(rows, suffix), domain=Table())
    ours = np.flatnonzero(found["light"].argmax(1) != found["extreme"].argmax(1))
    assert len(found["light"]) == 3000 and rows.iloc[theirs].isna().any(axis=None)
    assert ours.tolist() == theirs.tolist()
