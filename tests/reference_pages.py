"""Write the manual's generated pages from the code: `python -m tests.reference_pages`.

A test keeps the two alike.
"""

import ast
import inspect
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

import click

import dxkit
from dxkit import protocols, testing, tools
from dxkit.hookspecs import Hooks
from dxkit.protocols.kinds import INTERFACES
from dxkit.registry import KINDS
from tests.interface import commands

DOCS = Path(__file__).parent.parent / "docs"
MARK = "<!-- Written from the code by `python -m tests.reference_pages`. -->"
PLUGIN_API = """\
# Plugin API

Look here for the exact methods that a component must have, the optional ones that it may add, and
the helpers in [`dxkit.tools`](#dxkittools). [Extend dxkit](../guides/extending.md) has examples.

A plugin registers its components through hooks. A hook takes no arguments, and yields one
`dxkit.Component` for each component:

```python
import dxkit


@dxkit.hookimpl
def dxkit_criteria():
    yield dxkit.Component("awake", "dxkit_awake.criterion:Awake", "Neurons above a threshold.")
```

Each kind of component has one class in `dxkit.protocols`. Only the members in **bold** are
required; the others have defaults. Inherit from the class, or write a plain one with members of
the same names. A property may be a plain attribute.

`dxkit plugin new NAME --kind KIND` writes a template. Classes that few plugins need are only
outlined here: their source documents each member.

In the signatures, `Rows` is a dict of tensors with a row for each seed: a component's own state.
A `Recipe` says how an input was made, as JSON values. `Outputs` goes from a model's name to its
`[inputs, values]`, which are logits for a classifier. `Raw` is all that a model returned, by name.
"""
GIVEN = ["Setup", "Case", "Evaluation", "Search", "Ascent", "Activations", "Layer", "Fault"]
# The kinds that make a search, and so are given in full.
IN_FULL = [
    "domain",
    "constraint",
    "mutator",
    "oracle",
    "objective",
    "criterion",
    "strategy",
    "output",
]
OUTLINE_HEAD = ["| name | what it is |", "| --- | --- |"]


def pages():
    """By their paths in `docs`."""
    return {"reference/commands.md": _commands(), "reference/plugin-api.md": _plugin_api()}


def _commands():
    lines = [MARK, "# Commands", ""]
    lines += ["Every command and flag, as `--help` gives them. See also how to name a"]
    lines += ["[model](models.md), [inputs](inputs.md) or a [component](components.md), and the"]
    lines += ["[exit status](runs.md#exit-status)."]
    described = {}
    for path, command in commands():
        context = click.Context(command, info_name=path)
        usage = " ".join([path, *command.collect_usage_pieces(context)])
        text = inspect.cleandoc(command.help).partition("\b")[0].strip()
        lines += ["", f"## {path}", "", f"`{usage}`", "", text]
        lines += ["", command.epilog] if command.epilog else []
        flags = [one.get_help_record(context) for one in command.params if one.opts[0][0] == "-"]
        owners = {flag: described.setdefault(flag, path) for flag in flags}
        if own := [flag for flag in flags if owners[flag] == path]:
            lines += ["", "| flag | meaning |", "| --- | --- |"]
            lines += [f"| `{_cell(flag)}` | {_cell(meaning)} |" for flag, meaning in own]
        for owner in dict.fromkeys(one for one in owners.values() if one != path):
            names = [re.search(r"--[\w-]+", flag[0])[0] for flag in flags if owners[flag] == owner]
            link = f"[`{owner.removeprefix('dxkit ')}`](#{owner.replace(' ', '-')})"
            lines += ["", f"As for {link}: {', '.join(f'`{name}`' for name in names)}."]
    return "\n".join([*lines, ""])


def _plugin_api():
    hooks = {kind: f"dxkit_{plural}" for kind, plural in KINDS.items()}
    lines = [MARK, PLUGIN_API, "| hook | what it registers | check it with |", "|" + " --- |" * 3]
    for kind, hook in hooks.items():
        check = f"`dxkit.testing.check_{kind}`" if f"check_{kind}" in testing.__all__ else ""
        lines += [f"| `{hook}` | {inspect.getdoc(getattr(Hooks, hook))} | {check} |"]
    lines += ["", *_in_full(dxkit.Component)]
    main = [INTERFACES[kind].__name__ for kind in IN_FULL]
    for title, names in (("The parts of a search", main), ("What they are given", GIVEN)):
        lines += ["", f"## {title}"]
        for name in names:
            lines += ["", *_in_full(getattr(protocols, name))]
    rest = [name for name in protocols.__all__ if name not in [*main, *GIVEN]]
    lines += ["", "## The rest of dxkit.protocols", "", *OUTLINE_HEAD]
    lines += [_outline(protocols, name) for name in rest if _has_source(getattr(protocols, name))]
    lines += ["", "## dxkit.tools", "", inspect.getdoc(tools), "", *OUTLINE_HEAD]
    lines += [_outline(tools, name) for name in tools.__all__]
    return "\n".join([*lines, ""])


def _cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def _has_source(thing):
    return getattr(thing, "__module__", "").startswith("dxkit") and hasattr(thing, "__qualname__")


def _node(thing):
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(thing))).body
    return node


def _in_full(thing):
    node = _node(thing)
    members = _members(node)
    lines = [f"### `{node.name}`", "", ast.get_docstring(node)]
    if plain := [f"`{one.name}`" for one in members if not one.meaning]:
        lines += ["", f"It has {', '.join(plain)}."]
    if rows := [
        f"| {_code(one.signature, one.required)} | {_cell(one.meaning)} |"
        for one in members
        if one.meaning
    ]:
        lines += ["", "| member | meaning |", "| --- | --- |", *rows]
    return lines


def _outline(module, name):
    node = _node(getattr(module, name))
    summary = ast.get_docstring(node).partition("\n")[0]
    if isinstance(node, ast.FunctionDef):
        return f"| `{name}` | {_cell(summary)} |"
    members = ", ".join(_code(one.name, one.required) for one in _members(node))
    return f"| `{name}` | {_cell(summary)}{f' Members: {members}.' if members else ''} |"


def _code(text, bold):
    return f"{'**' * bold}`{_cell(text)}`{'**' * bold}"


class Member(NamedTuple):
    name: str
    signature: str
    meaning: str
    required: bool = False


def _members(node):
    members = []
    set_up = [one.body for one in node.body if getattr(one, "name", "") == "__init__"]
    for body in [*set_up, node.body]:
        for part, following in zip(body, [*body[1:], None], strict=True):
            if isinstance(part, ast.AnnAssign):
                name = ast.unparse(part.target).removeprefix("self.")
                members += [
                    Member(name, f"{name}: {ast.unparse(part.annotation)}", _text(following))
                ]
            elif isinstance(part, ast.FunctionDef):
                marks = "".join(map(ast.unparse, part.decorator_list))
                call = ":" if "property" in marks else f"({_arguments(part)}) ->"
                signature = f"{part.name}{call} {ast.unparse(part.returns)}"
                text = ast.get_docstring(part) or ""
                members += [Member(part.name, signature, text, "abstract" in marks)]
    return [one for one in members if not one.name.startswith("_")]


def _text(node):
    return (
        node.value.value
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        else ""
    )


def _arguments(function):
    return ast.unparse(function.args).removeprefix("self").removeprefix(", ")


if __name__ == "__main__":
    for file_name, text in pages().items():
        (DOCS / file_name).write_text(text)
