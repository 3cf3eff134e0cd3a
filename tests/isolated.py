"""Run a command in a network namespace of its own, where there is only the loopback address."""

import os
import shutil
import subprocess

UNSHARE = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]


def can_isolate():
    tools = all(map(shutil.which, ("unshare", "ip", "ss")))
    return tools and subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


def isolated(*command):
    return [*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *map(str, command)]
