"""Write the manual's generated pages from the code: `python -m tests.reference_pages`.

A test keeps the two alike.
"""

import ast
import inspect
import textwrap
from itertools import chain
from pathlib import Path

import click

import dxkit
from dxkit import protocols, testing, tools
from dxkit.hookspecs import Hooks
from dxkit.protocols.abilities import OPTIONAL, REQUIRED
from dxkit.registry import KINDS
from tests.interface import commands

DOCS = Path(__file__).parent.parent / "docs"
MARK = "<!-- Written from the code by `python -m tests.reference_pages`. -->"
ALSO = {
    "constraint": ["Ascent", "Setup", "select_rows", "where_rows"],
    "criterion": ["Activations", "Layer", "channel_means"],
    "mutator": ["Setup"],
    "objective": ["Evaluation", "Case", "Setup"],
    "oracle": ["Case", "Fault", "Setup", "Output"],
    "strategy": ["Search", "Case", "Evaluation", "Inputs"],
    "loader": ["Model"],
    "reader": ["Unlabelled"],
}
# What a kind's components give, which has optional members of its own.
GIVES = {
    "domain": ("records", "loaded records"),
    "loader": ("function", "a model's function"),
    "adapter": ("function", "a model's function"),
}


def pages():
    """By their paths in `docs`."""
    hooks = {f"dxkit_{plural}.md": _page(kind, f"dxkit_{plural}") for kind, plural in KINDS.items()}
    rows = [f"| [`{name[:-3]}`]({name}) | {_question(name[:-3])} |" for name in hooks]
    head = [MARK, "# Hooks", "", "| hook | what it announces |", "| --- | --- |"]
    hooks["README.md"] = "\n".join([*head, *rows, "", *_reference(dxkit, "Component"), ""])
    made = {f"hooks/{name}": text for name, text in hooks.items()}
    return made | {"commands.md": _commands(), "tools.md": _tools()}


def _commands():
    lines = [MARK, "# Commands", ""]
    lines += ["Each command's flags, as `--help` gives them. [Command line](command-line.md) has"]
    lines += ["what they share: specs, seeds, the summary, settings files and exit status."]
    for path, command in commands():
        context = click.Context(command, info_name=path)
        usage = " ".join([path, *command.collect_usage_pieces(context)])
        text = inspect.cleandoc(command.help).partition("\b")[0].strip()
        lines += ["", f"## {path}", "", f"`{usage}`", "", text]
        lines += ["", command.epilog] if command.epilog else []
        flags = [one.get_help_record(context) for one in command.params if one.opts[0][0] == "-"]
        lines += ["", "| flag | meaning |", "| --- | --- |"]
        lines += [f"| `{_cell(flag)}` | {_cell(meaning)} |" for flag, meaning in flags]
    return "\n".join([*lines, ""])


def _tools():
    lines = [MARK, "# dxkit.tools", "", inspect.getdoc(tools)]
    lines += ["[Extending](extending.md#a-command) shows them at work."]
    for name in tools.__all__:
        lines += ["", *_reference(tools, name)]
    return "\n".join([*lines, ""])


def _cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def _question(hook):
    return inspect.getdoc(getattr(Hooks, hook))


def _page(kind, hook):
    built_in = [one for one in tools.components(kind) if one.target.startswith("dxkit")]
    lines = [MARK, f"# {hook}", ""]
    lines += [_question(hook), "", "The hook takes no arguments, and yields a record for each:", ""]
    first = built_in[0]
    lines += ["```python", "import dxkit", "", "", "@dxkit.hookimpl", f"def {hook}():"]
    words = (first.name, first.target, first.summary)
    lines += [
        "    yield dxkit.Component(",
        *(f'        "{word}",' for word in words),
        "    )",
        "```",
    ]
    lines += ["", f"Built in: {', '.join(f'`{one.name}`' for one in built_in)}."]
    has_check = f"check_{kind}" in testing.__all__
    checked = f", and `dxkit.testing.check_{kind}` checks it" if has_check else ""
    lines += [f"`dxkit plugin new NAME --kind {kind}` starts one{checked}."]
    if kind in REQUIRED:
        lines += ["", *_reference(protocols, REQUIRED[kind].__name__)]
    if kind in OPTIONAL:
        lines += ["", "## Optional members", "", *_optional(kind)]
    if kind in GIVES:
        lines += ["", f"## Optional members of {GIVES[kind][1]}", "", *_optional(GIVES[kind][0])]
    for name in ALSO.get(kind, []):
        lines += ["", *_reference(dxkit if name == "Model" else protocols, name)]
    return "\n".join([*lines, ""])


def _optional(kind):
    lines = [
        "Each protocol is in `dxkit.protocols`. To meet one, have its members: there is no base"
    ]
    lines += ["class, and a value may be a plain attribute."]
    lines += ["", "| protocol | member | meaning |", "| --- | --- | --- |"]
    for protocol in OPTIONAL[kind]:
        title = f"`{protocol.__name__}`: {_cell(protocol.__doc__)}"
        for row in _member_rows(_node(protocol)):
            lines.append(f"| {title} {row}")
            title = ""
    return lines


def _node(thing):
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(thing))).body
    return node


def _reference(module, name):
    node, lines = _node(getattr(module, name)), [f"## {module.__name__}.{name}", ""]
    if isinstance(node, ast.FunctionDef):
        return [*lines, f"`{name}({_arguments(node)})`", "", ast.get_docstring(node)]
    table = _member_rows(node)
    head = ["", "| member | meaning |", "| --- | --- |"] if table else []
    return [*lines, ast.get_docstring(node), *head, *table]


def _member_rows(node):
    rows = []
    set_up = (one.body for one in node.body if getattr(one, "name", "") == "__init__")
    for part in [*chain(*set_up), *node.body]:
        if isinstance(part, ast.AnnAssign):
            if (field := ast.unparse(part.target).removeprefix("self."))[0] != "_":
                rows.append((f"{field}: {ast.unparse(part.annotation)}", ""))
        elif isinstance(part, ast.FunctionDef) and not part.name.startswith("_"):
            is_field = any("property" in ast.unparse(one) for one in part.decorator_list)
            call = ":" if is_field else f"({_arguments(part)}) ->"
            rows.append((f"{part.name}{call} {ast.unparse(part.returns)}", ast.get_docstring(part)))
    return [f"| `{_cell(member)}` | {_cell(meaning or '')} |" for member, meaning in rows]


def _arguments(function):
    return ast.unparse(function.args).removeprefix("self").removeprefix(", ")


if __name__ == "__main__":
    for file_name, text in pages().items():
        (DOCS / file_name).write_text(text)
