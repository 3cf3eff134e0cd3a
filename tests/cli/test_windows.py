"""What differs on Windows, as far as it can be shown elsewhere."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from dxkit.store.database import uri_of
from dxkit.tools import quoted
from dxkit_report.reproducing import command_for


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (r"\\server\share\my run\run.sqlite", "file:////server/share/my%20run/run.sqlite?mode=rw"),
        (r"C:\runs\#1\run.sqlite", "file:///C%3A/runs/%231/run.sqlite?mode=rw"),
    ],
)
def test_a_network_path_has_no_host_in_its_uri(path, uri):
    assert uri_of(PureWindowsPath(path)) == uri


@pytest.mark.skipif(sys.platform == "win32", reason="it stands in for a network path")
def test_sqlite_opens_such_a_uri():
    Path("run.sqlite").touch()
    with closing(sqlite3.connect(uri_of(PureWindowsPath(f"/{Path.cwd()}/run.sqlite")), uri=True)):
        pass


@pytest.mark.slow
def test_output_in_cp1252_survives_letters_that_it_lacks():
    Path("λ.py").write_text("class Weighted:\n    'By λ.'", "utf-8")
    command = [sys.executable, "-m", "dxkit", "list", "λ.py:Weighted"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert done.returncode == 0 and b"By \\u03bb." in done.stdout


def test_printed_commands_use_the_quotes_of_windows(monkeypatch, stored_run):
    assert quoted("my run") == "'my run'"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        words = [quoted(one) for one in (r"C:\runs\a", "my run", "net.py:Net,size=8", 'a"b')]
        command = command_for({"seeds": "my photos", "steps": 2})[0]
    assert words == [r"C:\runs\a", '"my run"', '"net.py:Net,size=8"', '"a""b"']
    assert command == 'dxkit run --seeds "my photos" --steps 2 --out again'
