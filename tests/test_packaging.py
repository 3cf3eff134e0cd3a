import ast
import json
import shutil
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dxkit
from tests.conftest import ROOT, call

PLUGINS = sorted(path.parent.name for path in ROOT.glob("plugins/*/__init__.py"))


def test_every_plugin_folder_is_packaged_registered_and_linted():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert packages == ["dxkit", *(f"plugins/{name}" for name in PLUGINS)]
    assert all((ROOT / package / "py.typed").exists() for package in packages)
    assert list(project["project"]["entry-points"]["dxkit"].values()) == PLUGINS
    linter = project["tool"]["importlinter"]
    assert linter["root_packages"][1:] == linter["contracts"][1]["forbidden_modules"] == PLUGINS


def test_plugins_use_only_public_names():
    for path in ROOT.glob("plugins/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.module.partition(".")[0] != "dxkit", path
            elif isinstance(node, ast.Import):
                assert not any(alias.name.startswith("dxkit.") for alias in node.names), path
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "dxkit":
                assert node.attr in dxkit.__all__, path


def test_every_public_name_resolves():
    assert sorted(name for names in dxkit._HOMES.values() for name in names) == dxkit.__all__
    assert all(getattr(dxkit, name) is not None for name in dxkit.__all__)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_installed_outside_the_checkout(source, tmp_path):
    project = tmp_path / "project"
    for folder in ("dxkit", "plugins"):
        shutil.copytree(ROOT / folder, project / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, project)
    if source == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", project)
        (package,) = tmp_path.glob("dist/*.whl")
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "all"]):
            call(*git, *words)
        package = f"git+{project.as_uri()}"

    # The dependencies are borrowed, to save installing torch again. The path that leads to the
    # checkout is not: Python does not follow the .pth files of a borrowed folder.
    venv.create("env")
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    call("env/bin/python", *install, package)
    shutil.rmtree(project)
    assert call("env/bin/python", "-c", "import dxkit_zoo; print(dxkit_zoo.DATA)").startswith(
        str(site)
    )

    Path("dxkit-demo").mkdir()
    seeds, limit = (2000, []) if source == "wheel" else (200, ["--limit", 200])
    summary = json.loads(call("env/bin/dxkit", "demo", "--json", *limit))
    assert summary["seeds"] == seeds and summary["picture"] == "dxkit-demo-2/findings.png"
    assert len(summary["findings_by_constraint"]) == 3
    assert min(summary["findings_by_constraint"].values()) > seeds / 40
    red, green, _ = np.asarray(Image.open(summary["picture"])).astype(int).transpose(2, 0, 1)
    assert (red - green > 100).sum() > 1000
    call("env/bin/dxkit", "plugin", "new", "idea")
    call("env/bin/dxkit", "replay", summary["run"])
