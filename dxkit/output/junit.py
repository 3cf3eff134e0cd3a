"""JUnit XML, which CI systems show as test results."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from xml.etree import ElementTree

from dxkit.store.files import written

# XML cannot carry these, even escaped.
_NO_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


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
    with written(Path(path).expanduser(), overwrite=True) as draft:
        draft.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n', "utf-8")
