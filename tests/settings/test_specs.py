from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dxkit
from dxkit.settings.references import import_reference
from dxkit.settings.spec import Spec


def component(
    k: int,
    share: float = 0.5,
    on: bool = False,
    mode: Literal["a", "b"] = "a",
    from_: int | None = None,
    file: Path | None = None,
    untyped=1,
):
    return locals()


@pytest.mark.parametrize(
    ("text", "name", "options"),
    [
        ("nc", "nc", {}),
        ("blackout:size=2, count=6", "blackout", {"size": "2", "count": "6"}),
        ("net.py:Net,weights=a,b.pt,n=7", "net.py:Net", {"weights": "a,b.pt", "n": "7"}),
        ("idea.py:Awake:threshold=1", "idea.py:Awake", {"threshold": "1"}),
        (
            r"C:\my, nets\net.py:Net,neuron-axis=-1",
            r"C:\my, nets\net.py:Net",
            {"neuron_axis": "-1"},
        ),
    ],
)
def test_a_spec_splits_into_name_and_options(text, name, options):
    spec = Spec.parse(text)
    assert (spec.name, spec.options) == (name, options)


def test_options_take_the_types_of_the_signature():
    made = Spec.parse("c:k=3,share=1,on=True,mode=b,from=9,file=x.csv,untyped=2.5").call(component)
    assert made == {
        "k": 3,
        "share": 1.0,
        "on": True,
        "mode": "b",
        "from_": 9,
        "file": Path("x.csv"),
        "untyped": 2.5,
    }
    assert isinstance(made["share"], float)


@given(st.integers(), st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_survive_a_spec(k, share):
    made = Spec.parse(f"c:k={k},share={share}").call(component)
    assert (made["k"], made["share"]) == (k, share)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("c:k=1,shar=2", "no option shar. Did you mean share?"),
        ("c:k=1.5", "k must be a whole number, not '1.5'"),
        ("c:k=1,share=nan", "share must be a number"),
        ("c:k=1,mode=z", "mode must be a or b"),
        ("c:k=1,k=2", "gives k twice"),
        ("c", "the option k is needed"),
    ],
)
def test_a_bad_option_is_named(text, message):
    with pytest.raises(dxkit.InputError) as raised:
        Spec.parse(text).call(component)
    assert message in str(raised.value)


def test_two_versions_and_their_neighbours_stay_apart():
    for folder in ("old", "new"):
        Path(folder, "parts").mkdir(parents=True)
        Path(folder, "blocks.py").write_text(f"first = {folder!r}")
        Path(folder, "parts/head.py").write_text(f"second = {folder!r}")
        imports = "from blocks import first\nfrom parts.head import second\n"
        Path(folder, "net.py").write_text(f"{imports}version = {folder!r}, first, second")
    for folder in ("old", "new", "old"):
        assert import_reference(f"{folder}/net.py:version") == (folder,) * 3
