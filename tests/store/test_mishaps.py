"""Whatever goes wrong half-way, the message is clear and every stored finding is intact."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest

import dxkit
from dxkit_zoo import DIGITS
from tests.conftest import MODELS, stored

RUN = ["run", "--seeds", DIGITS, "--limit", 600, "--constraint", "linf:eps=64", "--steps", 2]
RUN += ["--batch-size", 4, "--out", "run"]


def assert_it_goes_on(cli):
    before = stored(dxkit.Run("run"))
    assert before and cli.json("replay", "run")["reproduced"] == len(before)
    assert cli.json("run", "--out", "run", "--resume", "--batch-size", 512)["ending"] == "finished"
    after = stored(dxkit.Run("run"))
    assert after[: len(before)] == before and len({one[1] for one in after}) == len(after) > 400


@pytest.mark.slow
def test_a_disk_that_fills_up(cli):
    done = subprocess.run(
        [sys.executable, "-B", "-m", "dxkit", *map(str, RUN), *MODELS],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "run.sqlite" in done.stderr and "free space" in done.stderr
    assert_it_goes_on(cli)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["forward", "backward"])
def test_a_model_that_raises_half_way(way, cli):
    Path(f"flaky_{way}.py").write_text(f"""
from pathlib import Path
from dxkit_zoo.loader import load

network, calls = load("lenet1").function, []

def fail(_=None):
    if len(calls) > 250 and not Path("mended").exists():
        raise ValueError("worn out")

def flaky_{way}(x):
    calls.append(0)
    {"fail()" if way == "forward" else "x.requires_grad and x.register_hook(fail)"}
    return network(x)
""")
    message = cli.refuses(*RUN, "-m", f"flaky_{way}.py:flaky_{way}", *MODELS[2:])
    assert "ValueError: worn out" in message and "run keeps the" in message
    Path("mended").touch()
    assert_it_goes_on(cli)
