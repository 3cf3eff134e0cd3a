"""`dxkit.coverage`."""

from typing import Any

from tqdm import tqdm

from dxkit.api.components import make, make_all
from dxkit.api.loading import infer_domain, load_seeds
from dxkit.api.models import load_models
from dxkit.api.settings import defaults, tidy
from dxkit.protocols.ledger import CoverageValues
from dxkit.registry import Registry
from dxkit.runner.coverage import Coverage
from dxkit.runner.panel import Panel
from dxkit.runner.seeds import batches


def coverage(
    models: Any,
    inputs: Any,
    criteria: Any = None,
    *,
    domain: Any = None,
    limit: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    progress: bool = False,
) -> CoverageValues:
    """How much of each model `inputs` exercise: model → criterion's spec → value."""
    given = {"models": models, "seeds": inputs, "criteria": criteria, "domain": domain}
    given |= {"limit": limit, "batch_size": batch_size, "device": device}
    return measure(given, progress).values()


def measure(given: dict[str, Any], progress: bool) -> Coverage:
    registry, given = Registry(), tidy(given)
    domain = make(registry, "domain", given.get("domain") or infer_domain(registry, given["seeds"]))
    settings = defaults(registry, domain) | given
    criteria = make_all(registry, "criterion", settings["criteria"])
    models = load_models(registry, settings.get("models", []), settings.get("device"))
    inputs, probes = load_seeds(domain, settings["seeds"], settings.get("limit"), models)
    panel, measured = Panel(probes, criteria), Coverage(probes, criteria)
    hidden = None if progress else True
    with tqdm(total=inputs.count, unit=" inputs", disable=hidden, leave=False) as bar:
        for indices in batches(inputs.count, settings.get("batch_size") or panel.batch_size()):
            evaluation = panel.observe(inputs.read(indices)[1], panel.criteria)
            inputs.require_finite(evaluation.outputs, indices)
            measured.update(evaluation)
            bar.update(len(indices))
    return measured
