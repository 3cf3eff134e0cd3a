"""What a component can do is told, a slip is named, and an ordinary helper is left alone."""

import inspect
import logging
import warnings
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import pytest

from dxkit import protocols, testing, tools
from dxkit.protocols.abilities import OPTIONAL, REQUIRED, abilities, members
from tests.protocols import conformance


class Plain:
    def __init__(self):
        self.seen = 0

    def update(self, activations):
        self.seen += len(activations.outputs)

    def compute(self):
        return self.seen / 100


def plain(name="Own", **more):
    return type(name, (Plain,), more)


def met(kind, component):
    return [one.__name__ for one in abilities(kind, component).met]


def test_every_protocol_is_listed_under_a_kind_exported_and_explained():
    modules = [import_module(f"dxkit.protocols.{m.name}") for m in iter_modules(protocols.__path__)]
    written = {
        one
        for module in modules
        for one in vars(module).values()
        if getattr(one, "_is_protocol", False) and one.__module__ == module.__name__
    }
    optional = {one for some in OPTIONAL.values() for one in some}
    # The core implements these two itself.
    unlisted = {one.__name__ for one in written - optional - set(REQUIRED.values())}
    assert unlisted == {"Recorder", "Search"}
    for one in optional:
        assert one.__name__ in protocols.__all__
        assert "\n" not in one.__doc__
        assert members(one) and all(member.__doc__ for member in members(one).values())


def test_mypy_is_shown_every_built_in_under_every_protocol_that_it_meets():
    written = conformance.FILE.read_text()
    assert written == conformance.text(), "run: python -m tests.protocols.conformance"
    fitting = written.partition("protocols.Fits]] = [")[2].partition("]")[0]
    assert ".Multisection," in fitting and ".NeuronCoverage," not in fitting


def test_no_built_in_is_warned_of_and_its_class_tells_what_its_objects_have():
    for kind, made in conformance.built_ins():
        found = abilities(kind, made)
        assert found.near_misses == found.incomplete == [], made
        needed = [p for p in inspect.signature(made).parameters.values() if p.default is p.empty]
        if kind in REQUIRED and not needed:
            own = abilities(kind, made())
            assert own.near_misses == own.incomplete == [], made
            # These are set by `prepare`.
            assert set(found.met) ^ set(own.met) <= {protocols.ReadsCriteria}, made


def test_abilities_are_read_without_running_the_component():
    def fails(self, *given):
        raise AssertionError

    def set_up(self):
        self.fit_key, self.threshold = "key", 0.5

    own = plain(__init__=set_up, unit=property(fails), merge=fails, order_dependent=False)
    assert met("criterion", own) == met("criterion", own()) == ["HasUnit", "SharesFit", "Merges"]
    assert abilities("criterion", own).incomplete == []


@pytest.mark.parametrize(
    ("kind", "name", "value", "meant"),
    [
        ("criterion", "state_dicts", lambda self: {}, "state_dict"),
        ("criterion", "mrege", lambda self, other: None, "merge"),
        ("criterion", "byNeuron", lambda self: {}, "by_neuron"),
        ("criterion", "units", "count", "unit"),
        ("domain", "recognizes", staticmethod(lambda source: True), "recognises"),
        ("domain", "colors", classmethod(lambda cls, count: []), "colours"),
        ("constraint", "use_mutators", True, "uses_mutators"),
        ("oracle", "answer", lambda self, output, model: [], "answers"),
    ],
)
def test_a_near_miss_is_named(kind, name, value, meant):
    own = plain(**{name: value})
    for component in (own, own()):
        (warning,) = abilities(kind, component).near_misses
        assert f"has {name}," in warning and f"Did you mean {meant} " in warning
    assert abilities(kind, plain(**{name: value, meant: value})).near_misses == []


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("criterion", "count", 0),
        ("criterion", "merged", False),
        ("criterion", "_state_dicts", lambda self: {}),
        ("criterion", "gains", lambda self, first, second: 0),
        ("constraint", "resample", lambda self, seeds, generator: {}),
        ("constraint", "recipe", property(lambda self: {})),
        ("oracle", "distance_to", lambda self, outputs, case: 0),
    ],
)
def test_a_helper_is_no_near_miss(kind, name, value):
    own = plain(**{name: value})
    assert abilities(kind, own).near_misses == abilities(kind, own()).near_misses == []


def test_an_option_is_no_near_miss():
    @dataclass
    class Options(Plain):
        thresholds: tuple = (0.5,)
        layer: str = "last"

        def __post_init__(self):
            self.units = 3

    for component in (Options, Options()):
        assert abilities("criterion", component).near_misses == []


def test_a_run_warns_once_of_a_near_miss(caplog):
    own = plain("Misspelt", state_dicts=lambda self: {})
    with caplog.at_level(logging.WARNING, "dxkit"):
        for component in (own(), own(), Plain(), "nc"):
            tools.make("criterion", component)
    (message,) = caplog.messages
    assert message.startswith("The criterion <Misspelt> has state_dicts")


def test_a_check_says_what_it_sees_and_warns_at_the_caller(capsys):
    with pytest.warns(UserWarning, match="Did you mean state_dict ") as caught:
        testing.check_criterion(plain(unit="score", state_dicts=lambda self: {})())
    assert [one.filename for one in caught] == [__file__]
    assert capsys.readouterr().out == "The criterion Own meets these optional protocols: HasUnit.\n"
    with warnings.catch_warnings(action="error"):
        testing.check_criterion(Plain())
    assert "meets no optional protocol" in capsys.readouterr().out


def test_list_shows_abilities_and_slips(cli):
    (linf,) = cli.json("list", "linf")["constraints"]
    able = {one["name"]: one["members"] for one in linf["abilities"]}
    assert able["HasRadius"] == ["eps"] and "HasRegions" not in able
    assert linf["warnings"] == []
    Path("slips.py").write_text(
        "class Own:\n"
        "    def update(self, activations): ...\n"
        "    def compute(self): ...\n"
        "    def merge(self, other): ...\n"
        "    def state_dicts(self): ...\n"
        "    def load_state_dict(self, state): ...\n"
    )
    page = cli("list", "slips.py:Own").stdout
    assert "Merges  Joins copies" in page
    assert "Warning: Own has state_dicts" in page
    assert "Warning: Own has load_state_dict without state_dict" in page
