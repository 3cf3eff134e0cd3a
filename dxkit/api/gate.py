"""A replay as a gate: in words, and as JUnit XML with a test for each fault."""

import re
from pathlib import Path
from xml.etree import ElementTree

from dxkit.api.replaying import Replay
from dxkit.store.files import written

IDS_SHOWN = 10
_VERBS = {"same": "no longer hold", "fixed": "still hold"}
# XML cannot carry these, even escaped.
_NO_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def breaches(result: Replay) -> dict[str, str]:
    """Each fault in words → what is wrong with it, or nothing. The worst come first."""
    lost, expect = set(result.lost), result.expect
    against = {
        fault: [number for number in ids if (number in lost) == (expect == "same")]
        for fault, ids in result.faults.items()
    }
    ranked = sorted(against.items(), key=lambda pair: -len(pair[1]))
    return {
        str(fault): f"{len(ids):,} of {len(result.faults[fault]):,} findings {_VERBS[expect]}: "
        f"{', '.join(map(str, ids[:IDS_SHOWN]))}{', ...' * (len(ids) > IDS_SHOWN)}"
        if ids
        else ""
        for fault, ids in ranked
    }


def gate_text(result: Replay) -> str:
    lines = [f"  {fault}   {why}" for fault, why in breaches(result).items() if why]
    more = [f"  and {len(lines) - IDS_SHOWN:,} more faults"] * (len(lines) > IDS_SHOWN)
    head = f"{result.reproduced:,} of {result.findings:,} findings reproduced."
    return "\n".join([head, *lines[:IDS_SHOWN], *more])


def write_junit(path: Path, result: Replay, run: str) -> None:
    cases = breaches(result)
    counts = {"tests": str(len(cases)), "failures": str(sum(map(bool, cases.values())))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=f"dxkit {run}", errors="0")
    for fault, why in cases.items():
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"dxkit.{result.expect}", name=fault
        )
        if why:
            ElementTree.SubElement(case, "failure", message=why).text = why
    ElementTree.indent(root)
    text = _NO_TEXT.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    with written(path, overwrite=True) as draft:
        draft.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n', "utf-8")
