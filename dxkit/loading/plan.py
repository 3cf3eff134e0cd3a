"""Build a run's objects from its settings."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from dxkit.errors import InputError
from dxkit.loading.components import label, make_all, make_one
from dxkit.loading.labels import KnownClasses, warn_of_missing_classes, with_labels
from dxkit.loading.models import load_models, load_referee
from dxkit.loading.seeds import infer_domain, load_seeds
from dxkit.loading.settings import Settings, complete, preset_settings, with_defaults
from dxkit.loading.training import fitted_coverage, require_training, training_for
from dxkit.registry import Registry
from dxkit.runner.models import ModelSet
from dxkit.runner.plan import Plan

Place = Callable[[str], AbstractContextManager[Any]]
"""For a setting's name, the working directory in which its paths make sense."""


def make_plan(
    given: Mapping[str, Any], progress: bool, place: Place = lambda _: nullcontext()
) -> tuple[Settings, Plan]:
    """Cheap things first, so that a misspelt name does not wait for a model to load."""
    registry = Registry()
    with place("preset"):
        chosen = preset_settings(registry, given.get("preset")) | dict(given)
    if "seeds" not in chosen:
        raise InputError("No seeds were named. Add --seeds PATH.")
    with place("seeds"):
        chosen["domain"] = chosen.get("domain") or infer_domain(registry, chosen["seeds"])
    with place("domain"):
        domain = make_one(registry, "domain", chosen["domain"])
    chosen.setdefault("models", [])
    with place("strategy"):
        named = with_defaults(registry, domain, None, chosen)["strategy"]
        strategy = make_one(registry, "strategy", named)
    settings = complete(with_defaults(registry, domain, strategy, chosen))

    def several(kind: str, key: str) -> dict[str, Any]:
        with place(key):
            return make_all(registry, kind, getattr(settings, key))

    with place("oracle"):
        oracle = make_one(registry, "oracle", settings.oracle)
    constraints, mutators = several("constraint", "constraints"), several("mutator", "mutators")
    movers = (strategy, *constraints.values())
    if mutators and not any(getattr(one, "uses_mutators", False) for one in movers):
        raise InputError(
            f"Neither the strategy {label(named)} nor the constraint {next(iter(constraints))} "
            "uses mutators. Drop --mutator, or name one that does: see `dxkit list`."
        )
    objectives, criteria = several("objective", "objectives"), several("criterion", "criteria")
    if not getattr(strategy, "uses_objectives", False):
        objectives = {}
    elif not objectives:
        raise InputError("The strategy has nothing to ascend. Name an --objective.")
    require_training(criteria, settings.train)
    if settings.keep_coverage and not criteria:
        raise InputError("--keep-coverage needs something to cover. Name a --criterion.")
    with place("models"):
        models = load_models(registry, settings.models, settings.device)
    with place("seeds"):
        seeds, probes = load_seeds(domain, settings.seeds, settings.limit, models)
    model_set = ModelSet(probes, criteria)
    with place("labels"):
        seeds = with_labels(seeds, settings.labels, KnownClasses.of(model_set))
    seeds = seeds.every(settings.every or 1)
    warn_of_missing_classes(seeds)
    batch_size = settings.batch_size or model_set.batch_size()
    with place("train"):
        fitted = fitted_coverage(model_set, criteria, seeds, vars(settings), progress)
        users = {label(named): strategy} | objectives | constraints
        training = training_for(users, seeds, settings.train, settings.train_limit)
    with place("referee"):
        referee = load_referee(
            registry, settings.referee, settings.device, domain, seeds.sample(), oracle, model_set
        )
    plan = Plan(
        model_set=model_set,
        seeds=seeds,
        constraints=constraints,
        mutators=mutators,
        oracle=oracle,
        objectives=list(objectives.values()),
        criteria=criteria,
        fitted=fitted,
        keep_coverage=settings.keep_coverage,
        strategy=strategy,
        steps=settings.steps,
        time=settings.time,
        until_coverage=settings.until_coverage,
        seed=settings.seed,
        batch_size=batch_size,
        referee=referee,
        training=training,
    )
    return replace(settings, batch_size=batch_size), plan
