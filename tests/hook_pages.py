"""Write `docs/hooks/` from the code: `python -m tests.hook_pages`. A test keeps the two alike."""

import ast
import inspect
import textwrap
from pathlib import Path

import dxkit
from dxkit import tools
from dxkit.hookspecs import Hooks
from dxkit.registry import KINDS

FOLDER = Path(__file__).parent.parent / "docs/hooks"
ALSO = {
    "constraint": ["Ascent", "Setup"],
    "executor": [],
    "criterion": ["Activations", "Layer"],
    "mutator": ["Setup"],
    "objective": ["Evaluation", "Case", "Setup"],
    "oracle": ["Case", "Fault", "Setup"],
    "strategy": ["Search", "Case", "Evaluation"],
    "loader": ["Model"],
}


def pages():
    made = {f"dxkit_{plural}.md": _page(kind, f"dxkit_{plural}") for kind, plural in KINDS.items()}
    rows = [f"| [`{name[:-3]}`]({name}) | {_question(name[:-3])} |" for name in made]
    head = ["# Hooks", "", "| hook | what it announces |", "| --- | --- |"]
    return made | {"README.md": "\n".join([*head, *rows, ""])}


def _question(hook):
    return inspect.getdoc(getattr(Hooks, hook))


def _page(kind, hook):
    built_in = [one for one in tools.components(kind) if one.target.startswith("dxkit")]
    lines = ["<!-- Written from the code by `python -m tests.hook_pages`. -->", f"# {hook}", ""]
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
    checked = "" if kind == "command" else f", and `dxkit.testing.check_{kind}` checks it"
    lines += [f"`dxkit plugin new NAME --kind {kind}` starts one{checked}."]
    protocol = [kind.title()] if hasattr(dxkit, kind.title()) else []
    for name in [*protocol, *ALSO.get(kind, [])]:
        lines += ["", *_reference(name)]
    return "\n".join([*lines, ""])


def _reference(name):
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(getattr(dxkit, name)))).body
    lines = [
        f"## dxkit.{name}",
        "",
        ast.get_docstring(node),
        "",
        "| member | meaning |",
        "| --- | --- |",
    ]
    for part in node.body:
        if isinstance(part, ast.AnnAssign) and part.target.id != "_":
            member, meaning = f"{part.target.id}: {ast.unparse(part.annotation)}", ""
        elif isinstance(part, ast.FunctionDef) and not part.name.startswith("_"):
            arguments = ast.unparse(part.args).removeprefix("self").removeprefix(", ")
            call = "" if part.decorator_list else f"({arguments})"
            member, meaning = (
                f"{part.name}{call} -> {ast.unparse(part.returns)}",
                ast.get_docstring(part),
            )
        else:
            continue
        lines.append(f"| `{member.replace('|', chr(92) + '|')}` | {meaning or ''} |")
    return lines if lines[-1] != "| --- | --- |" else lines[:3]


if __name__ == "__main__":
    for file_name, text in pages().items():
        (FOLDER / file_name).write_text(text)
