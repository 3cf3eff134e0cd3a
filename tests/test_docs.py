"""The manual is true: its examples run and print what it shows, and nothing public is missing."""

import ast
import inspect
import json
import re
import textwrap
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

import dxkit
from dxkit import tools
from dxkit.registry import KINDS, Registry
from dxkit.settings.options import options_of
from dxkit.settings.spec import Spec
from dxkit_examples.papers.command import EXPERIMENTS
from tests import interface, reference_pages
from tests.conftest import ROOT
from tests.examples import BLOCK, PAGES, in_bash, is_run, reads_the_same, run_examples


def has_examples(page):
    return any(map(is_run, BLOCK.finditer(page.read_text())))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run_in_an_empty_folder_and_print_what_is_shown(page):
    for block, real in run_examples(page.read_text()):
        assert reads_the_same(block["code"], real), f"{real}\nrun: python -m tests.examples {page}"


@pytest.mark.parametrize(
    ("real", "same"),
    [
        ("9 findings from 100 seeds in 12.5 s, showing 4 distinct faults: 1, 2", True),
        ("90 findings from 100 seeds in 2 s, showing 1 distinct fault: 7", True),
        ("90 findings from 100 inputs in 2 s, showing 46 distinct faults: 7", False),
        ("91 findings", False),
    ],
)
def test_shown_output_may_differ_in_its_numbers_but_not_its_wording(real, same):
    shown = "90 findings from 100 seeds in 0.5 s, showing 46 distinct faults: 7"
    assert reads_the_same(shown, real) == same


@pytest.mark.slow
@pytest.mark.parametrize(
    ("new", "status", "verdict"), [("", 0, "FAITHFUL"), ("zoo:lenet5,std=0.5", 1, "DIFFERENT")]
)
def test_the_ci_workflow_passes_a_good_copy_and_fails_a_bad_one(new, status, verdict, monkeypatch):
    blocks = BLOCK.finditer((ROOT / "docs/guides/compare.md").read_text())
    (workflow,) = [yaml.safe_load(one["code"]) for one in blocks if one["kind"] == "yaml"]
    (job,) = workflow["jobs"].values()
    variables = job["env"] | {"GITHUB_STEP_SUMMARY": "summary"} | ({"NEW": new} if new else {})
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    (script,) = [step["run"] for step in job["steps"] if step.get("run", "").startswith("dxkit")]
    in_bash(script, status)
    assert verdict in Path("summary").read_text("utf-8")
    uploaded = Path(job["steps"][-1]["with"]["path"])
    assert {file.suffix for file in uploaded.iterdir()} == {".html", ".xml"}


@pytest.mark.slow
def test_the_notebook_runs_and_displays_its_results():
    notebook = json.loads((ROOT / "docs/examples/first-search.ipynb").read_text("utf-8"))
    names, displayed = {}, []
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            body = ast.parse("".join(cell["source"])).body
            last = body.pop() if isinstance(body[-1], ast.Expr) else None
            exec(compile(ast.Module(body, []), cell["id"], "exec"), names)
            displayed += [eval(ast.unparse(last), names)] if last else []
    run, picture, _, faults, report, comparison = displayed
    assert "<img" in run._repr_html_() and picture._repr_png_() and len(faults) == 5
    assert Path(report).is_file() and comparison[0] == "faithful"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles]


def test_every_component_is_documented_with_its_options_and_true_defaults():
    sections = (ROOT / "docs/reference/components.md").read_text().split("\n## ")
    pages = {section.partition("\n")[0].lower(): section for section in sections}
    pages["criteria"] = (ROOT / "docs/guides/coverage.md").read_text()
    for entry in Registry().entries:
        if entry.kind not in ("loader", "command"):
            page, options = pages[KINDS[entry.kind]], options_of(entry.load())
            first = re.search(rf"^(?:\| )?`({entry.component.name}(:[^`]*)?)`", page, re.MULTILINE)
            assert first and all(re.search(rf"[`:,]{name}[`=]", page) for name in options), entry
            for name, text in Spec.parse(first[1]).options.items():
                assert options[name].convert(text) == options[name].default, entry


def test_the_generated_pages_say_what_the_code_says():
    made = reference_pages.pages()
    marked = (page for page in PAGES if page.read_text().startswith(reference_pages.MARK))
    written = {str(page.relative_to(ROOT / "docs")): page.read_text() for page in marked}
    assert written == made, "run: python -m tests.reference_pages"


def test_the_manual_shows_the_loop_as_it_is_written():
    page = (ROOT / "docs/concepts/how-it-works.md").read_text()
    shown = re.search(r"```text\n(constraint = .*?)```", page, re.DOTALL)[1]
    source = textwrap.dedent(inspect.getsource(tools.GradientAscent.run).partition("\n")[2])
    assert shown == source


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]*)", (ROOT / "README.md").read_text()))
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= linked


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual_uses_only_public_names_and_marks_every_block(page):
    public = {name for name, _ in interface.public_names()} | set(interface.MODULES)
    for _, kind, code in BLOCK.findall(page.read_text()):
        assert kind in ("sh", "python", "toml", "yaml", "text")
        for module, names in re.findall(r"^from (dxkit\S*) import (.*)", code, re.MULTILINE):
            assert {f"{module}.{name}" for name in names.split(", ")} <= public
    named = re.findall(r"`(dxkit(?:\.(?:protocols|testing|tools))?\.\w+)", page.read_text())
    assert set(named) - public <= {"dxkit.toml"} or page.name == "changelog.md"


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    names = {name.rpartition(".")[2] for name, _ in interface.public_names()}
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []


def test_every_experiment_has_a_measured_row():
    page = (ROOT / "docs/reference/papers.md").read_text()
    for name in EXPERIMENTS:
        assert re.search(rf"^\| `{name}` \|.*\|.*\|.*\d.*\|.*\|$", page, re.MULTILINE)


def test_every_field_of_a_result_is_documented(stored_run):
    runs, python = ((ROOT / f"docs/reference/{one}.md").read_text() for one in ("runs", "python"))
    assert all(f"`{field}`" in runs for field in stored_run.summary())
    for kind in (dxkit.Finding, dxkit.Measurement):
        assert all(f"`{field.name}`" in python for field in fields(kind) if field.repr)
