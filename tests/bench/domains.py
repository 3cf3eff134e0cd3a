"""Yield, accuracy and memory in the other four domains: `python -m tests.bench.domains [PART]...`.

It exits with 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import torch

import dxkit
from dxkit_zoo import demos
from dxkit_zoo.loader import load
from dxkit_zoo.recipes import RECIPES
from tests import independent
from tests import independent_domains as checks
from tests.bench import wide


def report(what, figure, met):
    print(f"{what:<58}{figure:>26}{'' if met else '   MISSED'}", flush=True)
    return met


def share(what, count, among, target):
    return report(what, f"{count:,} of {among:,}, {count / among:.1%}", count >= target * among)


def exported(run, scratch):
    with np.load(dxkit.export(run, scratch / "found.npz", with_seeds=True, overwrite=True)) as file:
        return dict(file)


def all_real(run, real):
    replayed = dxkit.replay(run).reproduced
    return share("  replayed, and confirmed independently", min(replayed, real.sum()), len(run), 1)


def trained(name, data, good):
    """The specs and weights of a recipe's models, and whether each scores well enough."""
    recipe, met = RECIPES[name], True
    specs = recipe.trained(data_set := recipe.read(data), progress=True)
    paths = [Path(spec.partition("weights=")[2]) for spec in specs]
    for model, path in zip(recipe.models, paths, strict=True):
        score = recipe.score(load(model, path).function, data_set)
        met &= report(f"{model}, on held-out data", f"{score:.3f}", good(score))
    return specs, paths, data_set, met


def malware(title, run, found, seeds, classes, keeps_rules, most_changed=3):
    agreed = (classes(seeds) == 1).all(0)
    origins, verdicts = seeds[found["seed_index"]], classes(found["inputs"])
    counted = agreed[found["seed_index"]]
    changed = (found["inputs"] != origins).sum(1)[counted]
    met = share(title, counted.sum(), agreed.sum(), 0.98)
    spread = f"{np.median(changed):g}, at most {changed.max()}"
    met &= report("  features changed, median", spread, np.median(changed) <= most_changed)
    real = (verdicts != verdicts[0]).any(0) & keeps_rules(origins, found["inputs"])
    return met & all_real(run, real)


def pdf(data, scratch):
    *_, met = trained("pdf", data, lambda score: score >= 0.96)
    pdfs = checks.Pdfs(data / "pdf")
    models = [f"zoo:pdf{n},weights={data}/pdf/mlp{n}.h5" for n in (1, 2, 3)]
    for rules in ("paper", "consistent"):
        settings = {"domain": f"pdf:rules={rules}", "oracle": "label:from=1", "overwrite": True}
        run = dxkit.run(models, data / "pdf", out=scratch / "run", **settings)

        def keeps_rules(seeds, rows, consistent=rules == "consistent"):
            return [pdfs.keeps_rules(*pair, consistent) for pair in zip(seeds, rows, strict=True)]

        title = f"PDFs that all three call malicious, rules={rules}"
        # The target is for the paper's rule. Totals that follow their parts add to the count.
        found, most = exported(run, scratch), 3 if rules == "paper" else np.inf
        met &= malware(title, run, found, pdfs.rows, pdfs.classes, keeps_rules, most)
    return met


def drebin(data, scratch):
    models, paths, _, met = trained("drebin", data, lambda score: score >= 0.96)
    rows, manifest = checks.read_apps(data / "android")
    domain = f"drebin:categories={data}/android/features_categories.csv"
    settings = {"domain": domain, "oracle": "label:from=1", "overwrite": True}
    run = dxkit.run(models, data / "android/drebin215.csv.gz", out=scratch / "run", **settings)
    networks = list(map(checks.dense_layers, paths))
    return met & malware(
        "Apps that all three call malicious",
        *(run, exported(run, scratch), rows),
        lambda rows: checks.classes(networks, rows),
        lambda seeds, rows: checks.only_adds(seeds, rows, manifest),
    )


def pictures(title, run, splits, scratch):
    summary, found = run.summary(), exported(run, scratch)
    agreed = summary["seeds"] - summary["already_disagree"]
    met = share(title, len(set(found["seed_index"])), agreed, 0.9)
    for constraint, count in summary["findings_by_constraint"].items():
        share(f"  {constraint}", count, agreed, 0)
    triples = zip(found["constraint"], found["seeds"], found["inputs"], strict=True)
    within = np.array([independent.within(*triple) for triple in triples])
    return met & all_real(run, within & splits(found["inputs"]) & ~splits(found["seeds"]))


def driving(data, scratch):
    _, paths, _, met = trained("driving", data, lambda score: score <= 0.65)
    run = dxkit.run(**demos.driving(data), out=scratch / "run", overwrite=True)
    title = "Agreed held-out frames with a finding"
    return met & pictures(title, run, lambda frames: checks.steer_apart(paths, frames), scratch)


def imagenet(data, scratch):
    """All the photos, under the one constraint that finds most: the three would take an hour."""
    settings = demos.imagenet(data) | {"limit": None, "steps": 50}
    settings["constraints"] = [one for one in settings["constraints"] if "occlusion" in one]
    run = dxkit.run(**settings, out=scratch / "run", overwrite=True, progress=True)
    models = [load(spec.removeprefix("zoo:")).function for spec in settings["models"]]

    @torch.no_grad()
    def splits(photos):
        alone = (torch.from_numpy(photos).permute(0, 3, 1, 2).contiguous() / 255).split(1)
        return np.array([len({int(model(one).argmax()) for model in models}) > 1 for one in alone])

    met = pictures("Agreed photos with a finding in 50 steps", run, splits, scratch)
    return met & report("  in the default 20", str(sum(one.steps <= 20 for one in run)), True)


def synthetic(data, scratch):
    command = [sys.executable, "-m", "dxkit", "run", *wide.write(scratch), "--json"]
    child = subprocess.Popen([*command, "--out", scratch / "wide"], stdout=subprocess.PIPE)
    summary, (_, _, usage) = json.load(child.stdout), os.wait4(child.pid, 0)
    peak = usage.ru_maxrss / 2**20
    done = f"{summary['findings']:,} in {summary['seconds']:.0f} s"
    met = report(f"SYNTHETIC apps of {wide.FEATURES:,} features: findings", done, True)
    return met & report(
        "  peak memory", f"{peak:.2f} GiB", peak < 4 and summary["screened"] == wide.APPS
    )


PARTS = {part.__name__: part for part in (pdf, drebin, driving, imagenet, synthetic)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--data", envvar="DXKIT_DATA", required=True, type=click.Path(path_type=Path))
def main(parts, data):
    with tempfile.TemporaryDirectory() as scratch:
        met = [PARTS[part](data.resolve(), Path(scratch)) for part in parts or PARTS]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
