import json
import shlex
import shutil
import subprocess
import sys
import tomllib
import venv
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

from tests.conftest import ROOT, call
from tests.examples import in_bash, reads_the_same, run_examples
from tests.plugin_contract import plugin_folders, violations


def test_the_entry_points_are_the_plugin_folders():
    packages = {file.parent for file in ROOT.glob("plugins/**/__init__.py")}
    outermost = {one for one in packages if one.parent not in packages}
    assert set(plugin_folders(ROOT).values()) == outermost
    assert all((one / "py.typed").exists() for one in outermost)


@pytest.mark.slow
def test_plugins_use_only_public_names():
    assert violations(ROOT) == []


@pytest.fixture
def small_project(tmp_path):
    """A core, and two plugins that keep the contract."""
    linter = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    files = {
        "pyproject.toml": f"""
            [project.entry-points.dxkit]
            a = "dxkit_a"
            b = "dxkit_b"
            [tool.importlinter]
            root_package = "dxkit"
            contract_types = {linter["contract_types"]}
            contracts = [{{name = "Public", type = "public_names_only"}}]
        """,
        "dxkit/__init__.py": "__all__ = ['run']",
        "dxkit/protocols/__init__.py": "__all__ = ['Case']",
        "dxkit/testing/__init__.py": "__all__ = []",
        "dxkit/tools/__init__.py": "__all__ = ['offer']",
        "plugins/domains/dxkit_a/__init__.py": "import dxkit_a.inner\n__all__ = ['Shown']",
        "plugins/dxkit_b/__init__.py": (
            "import dxkit, dxkit_a\nfrom dxkit import tools\nfrom dxkit.protocols import Case\n"
            "dxkit.run, dxkit.tools.offer, tools.offer, dxkit_a.Shown.member\n"
            "getLogger('dxkit.b'), 'dxkit.tools:offer', 'dxkit_b.inner:Own'"
        ),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert violations(tmp_path) == []
    return tmp_path


@pytest.mark.parametrize(
    ("source", "private"),
    [
        ("from dxkit_a.inner import Shown", "dxkit_a.inner"),
        ("from dxkit_a import inner", "dxkit_a.inner"),
        ("import dxkit_a.inner", "dxkit_a.inner"),
        ("import dxkit_a; dxkit_a.inner.thing", "dxkit_a.inner"),
        ("import dxkit_a as a; a.inner", "dxkit_a.inner"),
        ("import dxkit_a; getattr(dxkit_a, 'inner')", "dxkit_a.inner"),
        ("if TYPE_CHECKING: from dxkit_a.inner import Shown", "dxkit_a.inner"),
        ("def late(): from dxkit.runner import search", "dxkit.runner"),
        ("from dxkit.tools.offering import offer", "dxkit.tools.offering"),
        ("from dxkit import tools; tools.offering", "dxkit.tools.offering"),
        ("importlib.import_module('dxkit.runner')", "dxkit.runner"),
        ("import_module('dxkit_a').inner", "dxkit_a.inner"),
        ("import_module(f'dxkit_a.inner.{name}')", "dxkit_a.inner"),
        ("imported_on_use(__name__, {'dxkit.runner': ['search']})", "dxkit.runner"),
        ("Component('x', 'dxkit_a.inner:Shown', '')", "dxkit_a.inner"),
    ],
)
def test_reaching_inside_another_package_breaks_the_contract(small_project, source, private):
    (small_project / "plugins/dxkit_b/new.py").write_text(source)
    assert violations(small_project) == [f"plugins/dxkit_b/new.py:1: {private} is not public"]


def test_a_cycle_among_plugins_breaks_the_contract(small_project):
    (small_project / "plugins/domains/dxkit_a/new.py").write_text("import dxkit_b")
    (cycle,) = violations(small_project)
    assert "dxkit_a -> dxkit_b" in cycle and "dxkit_b -> dxkit_a" in cycle


def test_the_linter_fails_when_the_core_imports_a_plugin(small_project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    lint = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    assert subprocess.run(lint, cwd=small_project, capture_output=True).returncode == 0
    (small_project / "dxkit/new.py").write_text("from dxkit_a import Shown")
    broken = subprocess.run(lint, cwd=small_project, capture_output=True, text=True)
    assert broken.returncode == 1
    assert "dxkit/new.py:1: the core uses the plugin dxkit_a" in broken.stdout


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


def install(source, folder):
    """Build the project as pip would from that source, and install it without extras."""
    project, dist, env = folder / "project", folder / "dist", folder / "env"
    for part in ("dxkit", "plugins"):
        shutil.copytree(ROOT / part, project / part)
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, project)
    if source == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, project)
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "all"]):
            call(*git, *words)
        # pip builds it as it would to install it; here with this environment's hatchling.
        wheel = ["-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", dist]
        call(sys.executable, *wheel, f"git+{project.as_uri()}")

    site, (package,), python = clean_environment(env), dist.glob("*.whl"), env / "bin/python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", package)
    extras = ["h5py", "matplotlib", "onnx", "pandas", "ray", "sklearn", "transformers"]
    assert not any((site / name).exists() for name in extras)
    shutil.rmtree(project)
    assert call(python, "-c", "import dxkit_zoo; print(dxkit_zoo.DIGITS)").startswith(str(site))
    return env / "bin"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """From a source to the `bin` folder of an environment, which is made once."""
    return cache(lambda source: install(source, tmp_path_factory.mktemp(source)))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_runs_in_an_empty_folder_without_extras(source, installed):
    def python(code):
        return call(installed(source) / "python", "-c", code)

    shell = partial(in_bash, bin_folder=installed(source))
    outputs = run_examples((ROOT / "README.md").read_text("utf-8"), shell, python)
    assert len(outputs) >= 3
    for block, real in outputs:
        assert reads_the_same(block["code"], real), real


@pytest.mark.slow
def test_the_demo_runs_installed_outside_the_checkout(installed):
    dxkit = installed("wheel") / "dxkit"
    Path("dxkit-demo").mkdir()
    summary = json.loads(call(dxkit, "demo", "--json"))
    assert summary["seeds"] == 2000 and summary["picture"] == "dxkit-demo-2/findings.png"
    assert len(summary["findings_by_constraint"]) == 3
    assert min(summary["findings_by_constraint"].values()) > 50
    red, green, _ = np.asarray(Image.open(summary["picture"])).astype(int).transpose(2, 0, 1)
    assert (red - green > 100).sum() > 1000
    call(dxkit, "plugin", "new", "idea")
    call(dxkit, "replay", summary["run"])


NEEDS_EXTRA = {
    "audio": "check -m torch.nn:Identity --seeds clip.wav",
    "gguf": "check -m net.gguf --seeds zoo:prompts",
    "h5": "check -m zoo:lenet1,weights=net.h5 --seeds zoo:digits",
    "hf": "check -m hf:. --seeds zoo:digits",
    "keras": "check -m net.keras --seeds zoo:digits",
    "lightgbm": "check -m lightgbm:net.txt --seeds rows.csv",
    "litert": "check -m net.tflite --seeds zoo:digits",
    "onnx": "check -m net.onnx --seeds zoo:digits",
    "openai": "check -m openai:http://127.0.0.1:9,model=m --seeds zoo:prompts",
    "openvino": "check -m net.xml --seeds zoo:digits",
    "papers": "papers overlap --quick",
    "ray": "run -m zoo:lenet1 -m zoo:lenet5 --seeds zoo:digits --limit 4 --workers 2 --out a",
    "tree": "run -m torch.nn:Identity --seeds rows.csv --oracle changed --strategy tree --out b",
    "xgboost": "check -m net.ubj --seeds rows.csv",
    "xlsx": "schema rows.xlsx",
}
RUN_EACH = """
import json, sys
from click.testing import CliRunner
from dxkit.cli import main
results = [CliRunner().invoke(main, line.split()) for line in sys.argv[1:]]
print(json.dumps([(one.exit_code, one.stderr) for one in results]))
"""


@pytest.mark.slow
def test_each_missing_extra_names_its_install_command(installed):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = extras["optional-dependencies"]
    assert NEEDS_EXTRA.keys() == extras.keys() - {"dev"}
    kinds = ("h5", "keras", "txt", "onnx", "ubj", "gguf", "tflite", "xml", "bin")
    for name in (*(f"net.{kind}" for kind in kinds), "config.json", "clip.wav"):
        Path(name).write_text("{}")
    Path("rows.csv").write_text("a,b\n1,2\n4,3\n")
    openpyxl.Workbook().save("rows.xlsx")
    results = json.loads(call(installed("wheel") / "python", "-c", RUN_EACH, *NEEDS_EXTRA.values()))
    for extra, (status, message) in zip(NEEDS_EXTRA, results, strict=True):
        assert status == 2 and "pip install " in message, (extra, message)
        named = set(map(Requirement, shlex.split(message.partition("pip install ")[2])))
        needed = {one for one in map(Requirement, extras[extra]) if one.name != "dxkit"}
        assert named >= needed and "dxkit" not in {one.name for one in named}, (extra, message)
        assert f"`{extra}`" in (ROOT / "README.md").read_text("utf-8")
