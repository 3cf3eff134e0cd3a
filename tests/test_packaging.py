import ast
import json
import shutil
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

import dxkit
from dxkit import protocols, tools
from tests.conftest import ROOT, call

PLUGINS = sorted(path.parent.name for path in ROOT.glob("plugins/**/py.typed"))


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
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "dxkit":
                public = {"dxkit": ["tools"], "dxkit.protocols": protocols.__all__}[node.module]
                assert all(alias.name in public for alias in node.names), path
            elif isinstance(node, ast.Import):
                assert not any(alias.name.startswith("dxkit.") for alias in node.names), path
            elif isinstance(node, ast.Attribute):
                module = {"dxkit": dxkit, "tools": tools}.get(getattr(node.value, "id", ""))
                assert module is None or node.attr in module.__all__, path


def needed(requirements, found):
    """The installed distributions that these need, with no extras but those that they ask for."""
    for text, extras in requirements:
        wanted = Requirement(text)
        if wanted.marker and not any(wanted.marker.evaluate({"extra": e}) for e in {"", *extras}):
            continue
        if (key := (canonicalize_name(wanted.name), frozenset(wanted.extras))) not in found:
            found[key] = distribution(wanted.name)
            needed([(one, wanted.extras) for one in found[key].requires or ()], found)
    return found


def clean_environment(folder):
    """It holds what dxkit says that it needs, and no more. Links save installing torch again."""
    venv.create(folder)
    (site,) = Path(folder).absolute().glob("lib/*/site-packages")
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for one in needed([(text, ()) for text in declared], {}).values():
        for top in {file.parts[0] for file in one.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(one.locate_file(top))
    return site


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_installed_outside_the_checkout(source, tmp_path):
    project = tmp_path / "project"
    for folder in ("dxkit", "plugins"):
        shutil.copytree(ROOT / folder, project / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, project)
    if source == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", project)
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "all"]):
            call(*git, *words)
        # pip builds it as it would to install it; here with this environment's hatchling.
        wheel = ["-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", "dist"]
        call(sys.executable, *wheel, f"git+{project.as_uri()}")

    site, (package,) = clean_environment("env"), tmp_path.glob("dist/*.whl")
    call(
        sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-index", package
    )
    extras = ["h5py", "matplotlib", "onnx", "pandas", "ray", "sklearn", "transformers"]
    assert not any((site / name).exists() for name in extras)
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
