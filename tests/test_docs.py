"""Every sh and python block is run, in order, unless a comment above it says why not."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dxkit.registry import KINDS, Registry
from dxkit.specs.options import options_of
from dxkit.specs.spec import Spec
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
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
    page = (ROOT / "docs/components.md").read_text()
    for entry in Registry().entries:
        if entry.kind not in ("loader", "command"):
            options = options_of(entry.load())
            first = re.search(rf"^(?:\| )?`({entry.component.name}(:[^`]*)?)`", page, re.MULTILINE)
            assert all(re.search(rf"[`:,]{name}[`=]", page) for name in options), entry
            for name, text in Spec.parse(first[1]).options.items():
                assert options[name].convert(text) == options[name].default, entry


def test_every_hook_and_summary_field_is_documented(stored_run):
    hooks, fields = ((ROOT / f"docs/{one}.md").read_text() for one in ("extending", "command-line"))
    assert all(f"`dxkit_{plural}`" in hooks for plural in KINDS.values())
    assert all(f"`{field}`" in fields for field in stored_run.summary())
