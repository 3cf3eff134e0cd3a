"""Reports for CI: how they replace earlier ones, and JUnit XML."""

import re
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from dxkit.store.files import File, written

# XML cannot carry these, even escaped.
_NO_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def verdict_written(
    path: File | None, suffixes: Collection[str], ours: bytes, reads: Any = ()
) -> AbstractContextManager[Path | None]:
    """As `written`, for a report that CI reads. It replaces the last one unasked, and at once.

    So that a slip costs no other kind of file, that must have one of the `suffixes`, or be `ours`.
    """
    fits = path is not None and Path(path).suffix.lower() in suffixes
    return written(path, fits or "ours", reads=reads, ours=ours, stale=True)


def junit_written(path: File | None, reads: Any = ()) -> AbstractContextManager[Path | None]:
    """As `verdict_written`, for JUnit XML. Give its draft to `write_junit`."""
    return verdict_written(path, [".xml"], rb'<\?xml .*?<testsuite [^>]*name="dxkit', reads)


def write_junit(
    path: str | PathLike[str],
    suite: str,
    classname: str,
    tests: Mapping[str, str],
    skipped: Mapping[str, str] | None = None,
) -> None:
    """`tests` is a name → why it failed, or nothing if it passed. `skipped` is a name → why."""
    skipped = skipped or {}
    counts = {
        "tests": str(len(tests) + len(skipped)),
        "failures": str(sum(map(bool, tests.values()))),
    }
    root = ElementTree.Element("testsuites", counts)
    parent = ElementTree.SubElement(
        root, "testsuite", counts, name=suite, errors="0", skipped=str(len(skipped))
    )
    for tag, cases in (("failure", tests), ("skipped", skipped)):
        for name, why in cases.items():
            case = ElementTree.SubElement(parent, "testcase", classname=classname, name=name)
            if why:
                ElementTree.SubElement(case, tag, message=why).text = why
    ElementTree.indent(root)
    text = _NO_TEXT.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    with junit_written(path) as draft:
        assert draft is not None
        draft.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n', "utf-8")
