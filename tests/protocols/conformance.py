"""Write `plugins/conformance.py`, which has mypy check the built-ins against the protocols.

Run `python -m tests.protocols.conformance` after a built-in gains or loses a member.
"""

from collections import defaultdict
from pathlib import Path

from dxkit.protocols.abilities import REQUIRED, abilities
from dxkit.registry import Registry
from dxkit.settings.references import import_reference

FILE = Path(__file__).parents[2] / "plugins/conformance.py"
# What components give, which no hook announces.
GIVEN = [
    ("records", "dxkit_drebin.apps:AppList"),
    ("records", "dxkit_image.folders:FileImages"),
    ("records", "dxkit_tabular.rows:Records"),
    ("function", "dxkit_estimators.adapter:_OnArrays"),
    ("function", "dxkit_estimators.frames:_OnFrames"),
    ("function", "dxkit_onnx.function:OnnxFunction"),
]
HEAD = '''"""For mypy alone: each built-in, under every protocol whose members it has.

Written by `python -m tests.protocols.conformance`. It is no plugin, and is not in the wheel.
"""
'''


def built_ins():
    entries = [one for one in Registry().entries if one.package == "dxkit"]
    announced = [(one.kind, one.component.target) for one in entries if one.kind in REQUIRED]
    return [(kind, import_reference(target)) for kind, target in [*announced, *GIVEN]]


def text():
    meeting, modules = defaultdict(set), set()
    for kind, made in built_ins():
        modules.add(made.__module__)
        for protocol in filter(None, [REQUIRED.get(kind), *abilities(kind, made).met]):
            meeting[protocol.__name__].add(f"{made.__module__}.{made.__qualname__}")
    lines = [HEAD, *(f"import {one}" for one in sorted(modules)), "from dxkit import protocols"]
    for name, classes in sorted(meeting.items()):
        lines += ["", f"_{name}: list[type[protocols.{name}]] = ["]
        lines += [*(f"    {one}," for one in sorted(classes)), "]"]
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    FILE.write_text(text())
