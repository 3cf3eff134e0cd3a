import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import dxkit
import dxkit_triage
from dxkit import testing, tools
from dxkit_tabular import Table
from dxkit_text import Text, texts_of

AWKWARD = [
    "",
    "  spaced \t",
    "a family \U0001f468\u200d\U0001f469\u200d\U0001f467 outing",
    "cafe\u0301 and caf\u00e9",
    "\u202b\u05e9\u05dc\u05d5\u05dd\u202c مرحبا",
    "one\u2028line\x0cstill\x85",
    "long " * 30_000,
]
LINES = ["A splendid little film", "It was dull and overlong", "Nothing splendid here, sadly"]


def likes(texts):
    return [[1.0, 2.0 * text.count("splendid")] for text in texts]


@given(st.lists(st.text(), min_size=1, max_size=4))
@example([*AWKWARD, "\0a\0", "\U0010ffff"])
def test_any_text_comes_back_unchanged(texts):
    domain = Text()
    records = domain.load(texts)
    inputs = domain.snap(domain.to_tensor(records))
    assert texts_of(inputs) == texts
    assert [Text().decode(one) for one in domain.encode(inputs, records)] == texts


@given(st.text("ab \u0301.", max_size=30), st.text("ab \u0301.", max_size=30))
def test_the_marked_pieces_make_up_both_texts(before, after):
    pieces = Text().marked(before, after)
    assert ["".join(piece[side] for piece in pieces) for side in (0, 1)] == [before, after]


def test_only_the_changed_characters_are_marked():
    before, after = "so so so good cafe\u0301s so", "so so  so godo cafs so"
    changed = [piece for piece in Text().marked(before, after) if piece[0] != piece[1]]
    assert changed == [("", " "), ("od", "do"), ("e\u0301", "")]
    assert Text().describe(before, after, {}) == "' ' -> '  '; good -> godo; cafe\u0301s -> cafs"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_read_however_they_were_saved(encoding, end):
    Path("seeds.txt").write_bytes("".join(line + end for line in AWKWARD).encode(encoding))
    assert Text().load(Path("seeds.txt")) == AWKWARD


def test_own_labels_with_a_gap_are_not_dropped_in_silence(caplog):
    Path("a.csv").write_text("text,label\nA splendid film,1\nA dull film,0\nA long film,\n")
    assert tools.examine(likes, "a.csv", domain="text").setup.sample.labels is None
    assert "seed 2 has no label" in caplog.text


def test_a_column_comes_with_its_labels():
    rows = [{"id": at, "Review": line, "label": at % 2} for at, line in enumerate(LINES)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, delimiter in (("a.csv", ","), ("a.tsv", "\t")):
        with Path(name).open("w", newline="") as file:
            table = csv.DictWriter(file, rows[0], delimiter=delimiter)
            table.writeheader()
            table.writerows(rows)
    for name in ("a.jsonl", "a.csv", "a.tsv"):
        inputs = tools.examine(likes, name, domain="text:column=review").setup.sample
        assert (texts_of(inputs.seeds), inputs.labels.tolist()) == (LINES, [0, 1, 0])
    with pytest.raises(dxkit.InputError, match="column=NAME, with one of: id, Review, label"):
        Text().load(Path("a.jsonl"))


REVIEWS = [*LINES, "So good; I loved every minute of it", "Awful", "The plot never gets going"]
VOTES = [1, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "xlsx", "parquet", None])
@pytest.mark.parametrize(
    "names", [("sentence", "label"), ("label", "review"), ("idx", "review", "label")], ids=str
)
@pytest.mark.parametrize("header", [True, False])
def test_a_table_of_sentences_and_labels_is_text(suffix, names, header):
    cells = {"idx": range(6), "label": VOTES}
    seeds = pd.DataFrame({name: cells.get(name, REVIEWS) for name in names})
    if suffix:
        frame, seeds = seeds, Path(f"a.{suffix}")
        if suffix == "parquet":
            frame.to_parquet(seeds)
        elif suffix == "xlsx":
            frame.to_excel(seeds, header=header, index=False)
        else:
            frame.to_csv(seeds, sep="," if suffix == "csv" else "\t", header=header, index=False)
    assert Text.recognises(seeds) and not Table.recognises(seeds)
    texts = Text().load(seeds)
    assert (texts, list(map(int, texts.labels))) == (REVIEWS, VOTES)


def test_a_row_of_group_names_may_stand_above_the_header():
    rows = pd.DataFrame({"sentence": REVIEWS, "label": VOTES}).to_csv(index=False)
    Path("a.csv").write_text(f"Details,Values\n{rows}")
    assert Text().load(Path("a.csv")) == REVIEWS


def test_a_first_sentence_is_no_header_though_its_label_is_rare():
    Path("a.tsv").write_text("".join(f"{one}\ttopic{at}\n" for at, one in enumerate(REVIEWS)))
    texts = Text().load(Path("a.tsv"))
    assert (texts, texts.labels[0]) == (REVIEWS, "topic0")


@pytest.mark.parametrize("top", [[], ["review"]])
def test_one_column_of_sentences_is_text_whatever_it_is_called(top):
    pd.Series([*top, *REVIEWS]).to_csv("a.csv", header=False, index=False)
    assert texts_of(tools.examine(likes, "a.csv").setup.sample.seeds) == REVIEWS


def test_sentences_beside_features_stay_a_table_and_a_model_of_text_is_pointed_on(caplog):
    rows = {"review": [f"{at} {LINES[at % 3]}" for at in range(30)], "stars": 3, "year": 2020}
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    assert tools.examine(lambda rows: rows, "a.csv").seeds([0]).tolist() == [[3, 2020]]
    assert "--domain text" not in caplog.text
    with pytest.raises(dxkit.InputError):
        tools.examine(likes, "a.csv")
    assert "--domain text:column=review" in caplog.text
    with pytest.raises(dxkit.InputError, match="--domain text:column=review"):
        Table().load(pd.DataFrame(rows)[["review"]])


@pytest.mark.parametrize("names", [["text"], ["text", "label"]])
@pytest.mark.parametrize("place", [0, 60])
def test_a_long_cell_is_read_and_one_past_the_limit_costs_its_row(names, place):
    texts, limit = [f"film {at} was fine" for at in range(70)], csv.field_size_limit()
    texts[place : place + 2] = ['long, "long" words ' * 12_000 + "end", "x" * (2**20 + 1)]
    pd.DataFrame({"text": texts, "label": 1})[names].to_csv("a.csv", index=False)
    found = Text().load(Path("a.csv"))
    assert found == texts[: place + 1] + texts[place + 2 :] and list(found.skipped) == [place + 1]
    assert csv.field_size_limit() == limit


def test_a_table_of_texts_may_name_its_code_page():
    texts = ["Очень хороший фильм", "Скучный сюжет"]
    pd.DataFrame({"text": texts, "label": [1, 0]}).to_csv("a.csv", index=False, encoding="cp1251")
    with pytest.raises(dxkit.InputError, match="encoding=cp1251"):
        tools.examine(likes, "a.csv")
    assert Text(encoding="cp1251").load(Path("a.csv")) == texts


@pytest.mark.parametrize(
    "texts", [["good film here", "an odd one"], ["Fine, thanks", "so; so", "a"]]
)
def test_a_table_of_one_column_is_not_split(texts):
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([one] for one in ["text", *texts])
    assert Text().load(Path("a.csv")) == texts


def test_what_cannot_be_read_is_skipped_by_name():
    Path("a.jsonl").write_text(
        '{"text": "a"}\n{"text": 3}\n{"te\n{"text": "\\ud800"}\n{"text": "abc"}'
    )
    records = Text(length=2).load(Path("a.jsonl"))
    assert records == ["a"]
    assert all(f"line {place + 1} " in records.skipped[place] for place in (1, 2, 3, 4))


def test_a_stray_quotation_mark_does_not_swallow_rows():
    Path("a.tsv").write_text('text\tlabel\n"so good\t1\nso bad\t0\nthe end"\t1\nfine\t1\n')
    with pytest.raises(dxkit.InputError, match="quotation mark"):
        Text().load(Path("a.tsv"))


@pytest.mark.parametrize(
    ("content", "is_text"),
    [
        ("\n".join(LINES[:2]), True),
        ("\n".join(LINES), True),
        ("He is a nurse\nShe is a nurse\nHe is a pilot\n", True),
        ("The room costs 40 euros\nThe room costs 90 euros\n", True),
        ("good film, really\nbad film, sadly\nfine movie, yes\n", True),
        ("1,2\n3,4\n", False),
        ("New York,United States,8\nLe Havre,France,2\n", False),
        ("red,round\ngreen,long\n", False),
        ("5.1 3.5 setosa\n7.0 3.2 versicolor\n", False),
        ("1 2 3\n4 5 6\n", False),
        ("red;round\ngreen;long\n", False),
        ("permission::INTERNET\napi_call::open\n", False),
    ],
)
def test_tables_and_apps_are_not_taken_for_text(content, is_text):
    Path("seeds.txt").write_text(content)
    assert Text.recognises(Path("seeds.txt")) == is_text


def test_the_domain_keeps_its_contract():
    testing.check_domain("text", AWKWARD[:-1])


@pytest.mark.slow
def test_a_function_of_strings_goes_through_every_command(cli):
    Path("net.py").write_text(
        "def likes(texts):\n    return [[1.0, 2.0 * t.count('splendid')] for t in texts]\n"
    )
    seeds = [f"=a splendid {line}" for line in AWKWARD[:-1]] + AWKWARD[:2]
    Path("seeds.txt").write_bytes("\n".join(seeds).encode())
    model = ("-m", "net.py:likes", "--seeds", "seeds.txt")
    cli("check", *model)
    cli("run", *model, "--oracle", "changed", "--strategy", "random", "--out", "run")
    assert dxkit_triage.shrink("run").after == 1
    cli("replay", "run")
    cli("report", "run")
    run = dxkit.Run("run")
    assert sorted(one.seed for one in run) == sorted(seeds[:6])
    for one in run:
        start, end = one.seed.split("splendid")
        assert type(one.input) is str and "splendid" not in one.input
        assert one.input.startswith(start) and one.input.endswith(end)
    inputs = [one.input for one in run]
    assert np.load(dxkit.export(run, "found.npz"))["inputs"].tolist() == inputs
    files = sorted(dxkit.export(run, "found").glob("*.txt"))
    assert [file.read_bytes().decode() for file in files] == inputs
    assert Text().load(Path("found/findings.csv")) == [one.strip() for one in inputs]


def test_a_run_on_text_resumes_and_a_very_long_line_is_searched():
    seeds = ["A splendid film " + "so " * 40_000, *LINES]
    run = dxkit.run(likes, seeds, oracle="changed", out="run", time=1e-9)
    assert run.summary()["ending"] == "time"
    run = dxkit.run(likes, seeds, out="run", resume=True)
    assert sorted(one.seed_index for one in run) == [0, 1, 3]
    assert all(one.input[-20:] == one.seed[-20:] for one in run if one.seed_index == 0)


def test_an_estimator_and_a_module_get_strings():
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    class Lengths(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.dense = torch.nn.Linear(1, 2)

        def forward(self, texts):
            return self.dense(torch.tensor([[float(len(text))] for text in texts]))

    fitted = make_pipeline(CountVectorizer(), LogisticRegression()).fit(LINES, ["up", "down", "up"])
    module = Lengths()
    outputs = tools.examine({"a": fitted, "b": module}, LINES).setup.sample.outputs
    assert outputs["a"].exp().numpy() == pytest.approx(fitted.predict_proba(LINES), abs=1e-6)
    assert outputs["b"].equal(module(LINES).detach())
    with pytest.raises(dxkit.InputError, match="mean is not for text"):
        tools.examine(dxkit.Model(likes, mean=0.5), LINES)
