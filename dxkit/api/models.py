"""Turn what the user gave as models into named `Model`s."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dxkit.api.classes import read_classes
from dxkit.api.components import as_list, is_object_label, label, unique
from dxkit.errors import InputError, one_line
from dxkit.model.model import Model
from dxkit.model.traits import home_device
from dxkit.model.weights import load_weights
from dxkit.registry import Registry
from dxkit.specs.options import bind, options_of
from dxkit.specs.references import import_reference, is_reference
from dxkit.specs.spec import Spec

_MODEL_OPTIONS = options_of(Model, skip=1)


def model_list(given: Any) -> list[Any]:
    """A mapping names its models."""
    if not isinstance(given, Mapping):
        return [fspath(one) if isinstance(one, PathLike) else one for one in as_list(given)]
    return [
        f"{one},name={name}" if isinstance(one, str) else replace(_as_model(one), name=name)
        for name, one in given.items()
    ]


def source_of(given: object) -> str:
    return label(given.function if isinstance(given, Model) else given)


def load_models(registry: Registry, given: list[Any], device: str | None) -> dict[str, Model]:
    if not given:
        raise InputError("No model was named. Add -m MODEL, such as -m net.py:Net,weights=best.pt.")
    place = _device(device) if device else None
    models: dict[str, Model] = {}
    for one in given:
        model = _load(registry, one) if isinstance(one, str) else _as_model(one)
        default = getattr(model.function, "__name__", type(model.function).__name__).strip("<>")
        name = unique(model.name or default, models)
        if isinstance(model.class_names, str | Path):
            model = replace(model, class_names=read_classes(Path(model.class_names)))
        models[name] = _moved(replace(model, name=name), place)
    return models


def _as_model(given: Any) -> Model:
    return given if isinstance(given, Model) else Model(given)


def _load(registry: Registry, text: str) -> Model:
    if is_object_label(text):
        raise InputError(
            f"The run was made with a Python object as a model, {text}. Pass it again."
        )
    spec = Spec.parse(text)
    common = {key: value for key, value in spec.options.items() if key in _MODEL_OPTIONS}
    own = replace(spec, options={k: v for k, v in spec.options.items() if k not in common})
    loaders = registry.of_kind("loader")
    prefix, colon, rest = spec.name.partition(":")
    if prefix + colon in loaders:
        model = _as_model(own.call(registry.find("loader", prefix + colon).load(), rest))
    elif (suffix := Path(spec.name).suffix.lower()) in loaders:
        model = _as_model(own.call(registry.find("loader", suffix).load(), spec.name))
    elif is_reference(spec.name):
        model = _from_python(own)
    else:
        forms = ["file.py:name", "package.module:name"]
        forms += [f"{name}NAME" if name.endswith(":") else f"FILE{name}" for name in loaders]
        raise InputError(
            f"{spec.name} does not name a model. Write {', '.join(forms)}; for a file of weights, "
            "net.py:Net,weights=FILE."
        )
    try:
        return replace(model, **bind(Model, common, skip=1))
    except ValueError as error:
        raise InputError(f"{text}: {error}.") from error


def _from_python(spec: Spec) -> Model:
    options = dict(spec.options)
    weights = options.pop("weights", None)
    found = import_reference(spec.name)
    if inspect.isroutine(found) and not options:
        needed = [name for name, option in options_of(found).items() if option.required]
        if needed:
            raise InputError(
                f"{spec.name} is called to make the model, and needs {needed[0]}. Add "
                f"{needed[0]}=VALUE; or, if it is the model itself, wrap it in dxkit.Model there."
            )
    if inspect.isclass(found) or inspect.isroutine(found):
        try:
            found = replace(spec, options=options).call(found)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"Making the model {spec.name} failed: {one_line(error)}. Check its options."
            ) from error
    elif options:
        raise InputError(
            f"{spec.name} is a model already, and has no option {next(iter(options))}. "
            "Name its class, or a function that makes it."
        )
    if not callable(found):
        raise InputError(
            f"{spec.name} gives a {type(found).__name__}, not a model. Name an nn.Module, a "
            "dxkit.Model, or a class or function that makes one."
        )
    model, name = _as_model(found), spec.name.rpartition(":")[2]
    if weights is not None:
        if not isinstance(model.function, nn.Module):
            raise InputError(f"{spec.name} is not an nn.Module, so it takes no weights=.")
        # An imported module may be shared with another -m that names other weights.
        module = _copy(model.function)
        load_weights(module, weights)
        model, name = replace(model, function=module), Path(weights).stem
    return replace(model, name=model.name or name)


def _device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except Exception as error:
        raise InputError(
            f"The device {name} cannot be used here ({one_line(error)}). Try --device cpu."
        ) from error


def _moved(model: Model, device: torch.device | None) -> Model:
    """A copy goes to the device: the user's module stays where it is."""
    if device is None or not isinstance(model.function, nn.Module) or home_device(model) == device:
        return model
    return replace(model, function=_copy(model.function).to(device))


def _copy(module: nn.Module) -> nn.Module:
    # Pruning and weight_norm keep computed weights, which deepcopy refuses.
    values = (value for part in module.modules() for value in vars(part).values())
    computed = (one for one in values if isinstance(one, torch.Tensor) and not one.is_leaf)
    return copy.deepcopy(module, {id(one): one.detach().clone() for one in computed})
