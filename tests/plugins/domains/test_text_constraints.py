from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dxkit
from dxkit import testing, tools
from dxkit_text import Text, texts_of
from tests.text_models import SENTENCES

SPECS = ["typos", "case", "spacing", "punctuation", "swaps:file=words.txt"]
PARTS = [
    *("film", "Straße", "WONDERFUL", "never", "no", "doesn't", "he", "New York", "John", "她"),
    *("3", "cafe\u0301s", "İstanbul", "פלאפל", "नमस्कारम", "好看的电影", "\U0001f600", "me@home"),
    *(
        " ",
        " ",
        " ",
        "  ",
        "\n",
        ",",
        ", ",
        ".",
        "...",
        "!",
        "?",
        '"',
        "'",
        " - ",
        "\u2019",
        "\u00a0",
    ),
]


@pytest.fixture(autouse=True)
def lists(in_scratch_folder):
    Path("words.txt").write_text(
        "he, she\n# Places\nNew York, Lagos\nJohn,Mary,Ali\n她,他\n", "utf-8"
    )


def allows(spec, seed, text):
    rows = Text().to_tensor([seed, text])
    return bool(tools.make("constraint", spec).contains(rows[:1], rows[1:], [{}]))


def single_edits(spec, seed):
    constraint, (row,) = tools.make("constraint", spec), Text().to_tensor([seed])
    return {
        texts_of(constraint.inputs(constraint.edited(row, {site: one})))[0]
        for site, count in enumerate(constraint.sites(row))
        for one in range(count)
    }


def lengths(texts):
    return [[len(text) % 2, 0.5] for text in texts]


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
def test_the_contract_is_kept(spec):
    testing.check_constraint(spec, models=lengths, seeds=["He said so.", *SENTENCES[:4]])


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
def test_whatever_is_made_is_contained(spec):
    constraint = tools.make("constraint", spec)

    @settings(max_examples=150)
    @given(st.lists(st.sampled_from(PARTS) | st.characters(codec="utf-8"), max_size=12))
    def check(parts):
        seeds, generator = Text().to_tensor(["".join(parts)] * 4), torch.Generator().manual_seed(0)
        inputs = constraint.inputs(
            constraint.mutate(constraint.sample(seeds, generator), generator)
        )
        assert constraint.contains(seeds, inputs, [{}] * 4).all(), texts_of(inputs)

    check()


def test_the_slips_of_a_word_are_these():
    dropped, doubled, swapped = "flm", "fiilm fillm", "flim"
    keys = "fulm folm fjlm fklm fikm fiom fipm"
    assert single_edits("typos", "film") == {
        "fim",
        *f"{dropped} {doubled} {swapped} {keys}".split(),
    }
    assert {"from", "farm", "fom"} & single_edits("typos", "form") == {"fom"}


def test_negations_numbers_and_addresses_get_no_typo():
    seed = (
        "Never without twenty doesn't 1990s mp3player me@example.org www.example.org 好看的电影 bad"
    )
    assert single_edits("typos", seed) == set()


def test_further_words_can_be_kept_or_forbidden():
    Path("own.txt").write_text("Flim\nbrand\n")
    assert single_edits("typos:keep=own.txt", "brand") == set()
    assert single_edits("typos", "film") - single_edits("typos:dictionary=own.txt", "film") == {
        "flim"
    }


@pytest.mark.parametrize(
    ("spec", "seed", "made"),
    [
        ("case", "US film", {"US FILM", "US Film"}),
        ("spacing", "1 000!", {" 1 000!", "1 000! "}),
        ("punctuation", "No, it's odd, eh?", {"No, it\u2019s odd, eh?", "No, it's odd eh?"}),
        ("punctuation", "Fine.", {"Fine", "Fine!"}),
        (SPECS[-1], "He said he'd see the theatre", {"She said she'd see the theatre"}),
        (SPECS[-1], "NEW YORK 她来", {"LAGOS 她来", "NEW YORK 他来"}),
    ],
)
def test_the_edits_are_these(spec, seed, made):
    assert single_edits(spec, seed) == made


@pytest.mark.parametrize(
    ("spec", "seed", "text"),
    [
        ("typos", "good form", "good from"),
        ("typos", "never good", "nevre good"),
        ("typos", "seven days", "sveen days"),
        ("typos", "doesn't", "deosn't"),
        ("typos", "wonderful", "onderful"),
        ("typos", "wonderful", "wnoderufl"),
        ("typos", "wonderful", "wonzerful"),
        ("typos", "wonderful", "wonxderful"),
        ("typos", "wonderful film", "wonderful  film"),
        ("typos:words=1", "wonderful film", "wnoderful flim"),
        ("case", "film", "fiLm"),
        ("case", "the US", "the us"),
        ("case:words=1", "good film", "GOOD FILM"),
        ("spacing", "now here", "nowhere"),
        ("spacing", "3.5", "3 .5"),
        ("spacing:count=1", "a b c", "a  b  c"),
        ("punctuation", "Good.", "Good?"),
        ("punctuation", "No, thanks", "No thanks"),
        ("punctuation", "1,5", "1.5"),
        ("punctuation:count=1", "it's so.", "it\u2019s so"),
        (SPECS[-1], "he and he", "she and he"),
        (SPECS[-1], "John", "Lagos"),
        (SPECS[-1], "the", "tshe"),
        (f"{SPECS[-1]},words=1", "he is John", "she is Mary"),
    ],
)
def test_other_changes_are_refused(spec, seed, text):
    assert allows(spec, seed, seed) and not allows(spec, seed, text)


def needs_three(texts):
    """It changes its answer only once three words are all gone."""
    return [
        [0.5, sum(word in text for word in ("superb", "acting", "throughout"))] for text in texts
    ]


@pytest.mark.slow
def test_the_greedy_search_joins_edits_where_chance_does_not():
    seeds = [f"{one} There was superb acting throughout. {one}" for one in SENTENCES[:8]]
    found = {
        name: dxkit.run(needs_three, seeds, oracle="changed", strategy=name, steps=96, out=name)
        for name in ("greedy", "random", "fuzz")
    }
    assert len(found["greedy"]) == 8 and len(found["random"]) < 4 and len(found["fuzz"])
    assert {len(one.recipe["edits"]) for one in found["greedy"]} == {3}


def test_the_greedy_search_stops_when_all_is_tried():
    tried = []

    def steady(texts):
        tried.extend(texts)
        return [[0.0, 1.0]] * len(texts)

    run = dxkit.run(steady, ["he", "", "it"], oracle="changed", constraints=SPECS[-1], out="run")
    assert (run.summary()["steps"], run.summary()["ending"]) == (1, "finished") and "she" in tried


def test_text_and_numbers_are_not_mixed(lenets, seeds):
    with pytest.raises(dxkit.InputError, match="--domain text"):
        dxkit.run(lenets, seeds, constraints="typos", out="a")
    with pytest.raises(dxkit.InputError, match="greedy chooses among"):
        dxkit.run(lenets, seeds, strategy="greedy", out="b")
