"""Build all the objects of a search from its settings."""

from dxkit.errors import InputError
from dxkit.loading.components import label
from dxkit.loading.labels import warn_of_missing_classes
from dxkit.loading.loader import Loader
from dxkit.loading.oracles import constraints_for, default_oracle
from dxkit.loading.settings import Settings
from dxkit.loading.training import fitted_coverage, require_training, training_for
from dxkit.protocols.strategy import Strategy
from dxkit.runner.plan import Plan


def make_plan(loader: Loader, progress: bool) -> tuple[Settings, Plan]:
    """Cheap things first, so that a misspelt name does not wait for a model to load."""
    strategy = loader.component("strategy", loader.with_defaults()["strategy"])
    settings = loader.with_defaults(strategy)
    oracle = loader.component("oracle") if settings["oracle"] else None
    if oracle and any(one.own_constraints for one in oracle.sub_oracles or [oracle]):
        chosen = "constraints" in loader.chosen
        loader.chosen["constraints"] = constraints_for(oracle, settings["constraints"], chosen)
        settings = loader.with_defaults(strategy)
    if not settings["constraints"]:
        raise InputError(
            f"The domain {label(settings['domain'])} has no default constraint. Name one with "
            "--constraint."
        )
    constraints, mutators = loader.components("constraints"), loader.components("mutators")
    objectives, criteria = loader.components("objectives"), loader.components("criteria")
    with loader.directory_of("train"):
        require_training(criteria, settings["train"])
    if settings["keep_coverage"] and not criteria:
        raise InputError("--keep-coverage needs a coverage criterion. Name a --criterion.")

    seeds, model_set = loader.seeds_and_models(criteria)
    warn_of_missing_classes(seeds)
    flaws = {name: one.flaw for name, one in model_set.probes.items()}
    picked = strategy.strategies_for(constraints, flaws, settings)
    strategies = {spec: Strategy.of(one) for spec, one in picked.items()}
    settings = loader.with_defaults(strategy, *strategies.values())
    if oracle is None:
        settings["oracle"] = default_oracle(model_set, seeds.labels is not None)
        oracle = loader.component("oracle")
    name, parts = label(settings["strategy"]), (*strategies.values(), *constraints.values())
    if mutators and not any(one.uses_mutators for one in parts):
        raise InputError(
            f"Neither the strategy {name} nor the constraint {next(iter(constraints))} "
            "uses mutators. Drop --mutator, or name one that does: see `dxkit list`."
        )
    if not any(one.uses_objectives for one in strategies.values()):
        objectives = {}
    elif not objectives:
        raise InputError("The strategy has nothing to maximise. Name an --objective.")
    with loader.directory_of("train"):
        fitted = fitted_coverage(model_set, criteria, seeds, settings, progress)
        users = {name: strategy} | objectives | constraints
        training = training_for(users, seeds, settings["train"], settings["train_limit"])
    plan = Plan(
        model_set=model_set,
        seeds=seeds,
        constraints=constraints,
        mutators=mutators,
        oracle=oracle,
        objectives=list(objectives.values()),
        criteria=criteria,
        fitted=fitted,
        keep_coverage=settings["keep_coverage"],
        strategies=strategies,
        steps=settings["steps"],
        time=settings["time"],
        until_coverage=settings["until_coverage"],
        seed=settings["seed"],
        batch_size=settings["batch_size"] or model_set.batch_size(),
        referee=loader.referee(seeds.sample(), seeds.further(seeds.first), model_set),
        training=training,
    )
    return settings | {"batch_size": plan.batch_size}, plan
