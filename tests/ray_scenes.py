"""What test_sharding runs inside a network namespace. Each scene prints what it saw, as JSON."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from dxkit import tools

SETTINGS = "--limit 48 --batch-size 8 --steps 4 --constraint linf:eps=48 --constraint occlusion"
DIGITS = Path(__file__).parent.parent / "plugins/dxkit_zoo/data/digits.npz"


class Mortal(tools.GradientAscent):
    """The first worker to reach the second pass is killed in the middle of its shard."""

    def run(self, search):
        import ray

        folder = Path(os.environ["SCENE"])
        (folder / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        if type(search.constraint).__name__ == "Occlusion" and _first_to_claim(folder / "killed"):
            search.finish(search.take(4))
            os.kill(os.getpid(), signal.SIGKILL)
        super().run(search)


def _first_to_claim(path):
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True


def started(*words):
    command = [sys.executable, "-m", "dxkit", "run", "-m", "zoo:lenet1", "-m", "zoo:lenet4"]
    command += ["--seeds", DIGITS, *SETTINGS.split(), "--workers", "2", "--out", "run", "--json"]
    with Path("errors.txt").open("w") as errors:
        return subprocess.Popen([*command, *words], stdout=subprocess.PIPE, stderr=errors)


def ended(process):
    output, errors = process.communicate()[0], Path("errors.txt").read_text()
    assert process.returncode == 0, errors
    return {"summary": json.loads(output), "stderr": errors}


def cluster():
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    os.environ["SCENE"] = str(Path.cwd())
    from ray.cluster_utils import Cluster

    nodes, each = Cluster(), {"num_cpus": 1, "object_store_memory": 80 * 2**20}
    try:
        for _ in range(2):
            nodes.add_node(include_dashboard=False, **each)
        seen = ended(started("--cluster", nodes.address, "--strategy", f"{__file__}:Mortal"))
    finally:
        nodes.shutdown()
    return seen | {"nodes_with_workers": len(list(Path().glob("node-*")))}


def local():
    process, listening = started(), set()
    while process.poll() is None:
        lines = subprocess.check_output(["ss", "-Hltun"], text=True).splitlines()
        listening |= {line.split()[4] for line in lines}
        time.sleep(0.3)
    return ended(process) | {"listening": sorted(listening)}


if __name__ == "__main__":
    print(json.dumps({"cluster": cluster, "local": local}[sys.argv[1]]()))
