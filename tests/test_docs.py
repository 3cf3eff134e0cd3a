"""Every sh and python block is run, in order, unless a comment above it says why not."""

import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import dxkit
from dxkit.registry import KINDS, Registry
from dxkit.specs.options import options_of
from dxkit.specs.spec import Spec
from tests import hook_pages
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/hooks/*.md"))]
BLOCK = re.compile(r"(<!-- not run: .*? -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text())
    return [
        (kind, code) for why_not, kind, code in blocks if kind in ("sh", "python") and not why_not
    ]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, monkeypatch):
    for folder in ("plugins", "docs"):
        Path(folder).symlink_to(ROOT / folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for kind, code in examples(page):
        if kind == "python":
            exec(code, names)
        else:
            result = subprocess.run(
                ["bash", "-ec", code], capture_output=True, text=True, check=False
            )
            assert result.returncode == 0, code + result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()


def test_every_component_is_documented_with_its_options_and_true_defaults():
    sections = (ROOT / "docs/components.md").read_text().split("\n## ")
    pages = {section.partition("\n")[0].lower(): section for section in sections}
    pages["criteria"] = (ROOT / "docs/coverage.md").read_text()
    for entry in Registry().entries:
        if entry.kind not in ("loader", "command"):
            page, options = pages[KINDS[entry.kind]], options_of(entry.load())
            first = re.search(rf"^(?:\| )?`({entry.component.name}(:[^`]*)?)`", page, re.MULTILINE)
            assert first and all(re.search(rf"[`:,]{name}[`=]", page) for name in options), entry
            for name, text in Spec.parse(first[1]).options.items():
                assert options[name].convert(text) == options[name].default, entry


def test_the_hooks_pages_say_what_the_code_says():
    written = {page.name: page.read_text() for page in hook_pages.FOLDER.iterdir()}
    assert written == hook_pages.pages(), "run: python -m tests.hook_pages"


def test_every_optional_member_that_the_code_looks_for_is_on_a_hooks_page():
    pages = "".join(hook_pages.pages().values())
    source = "".join(path.read_text() for path in ROOT.glob("dxkit/[ar]*/*.py"))
    owners = r"[\w.]*(?:criterion|oracle|domain|constraint|strategy|component|one|factory)"
    members = set(re.findall(rf'(?:has|get)attr\({owners}, "([a-z]\w+)"', source))
    assert len(members) > 20
    assert [member for member in members if not re.search(rf"`{member}\b", pages)] == []


def test_every_field_of_a_result_is_documented(stored_run):
    command_line, python = (
        (ROOT / f"docs/{one}.md").read_text() for one in ("command-line", "python")
    )
    assert all(f"`{field}`" in command_line for field in stored_run.summary())
    for kind in (dxkit.Finding, dxkit.Measurement):
        assert all(f"`{field.name}`" in python for field in fields(kind) if field.repr)
