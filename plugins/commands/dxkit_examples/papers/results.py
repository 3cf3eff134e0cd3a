"""What an experiment gives, and how that reads in Markdown."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

Table = list[list[str]]
"""The first row is the head."""
REPORTED = "in the paper"


@dataclass(frozen=True)
class Claim:
    """What a paper found, beside what was measured. `held` is by the test that `claim` states."""

    claim: str
    paper: str
    measured: str
    held: bool


@dataclass(frozen=True)
class Plot:
    """Each series has a value, or `None`, for each of `xs`."""

    title: str
    x_label: str
    y_label: str
    xs: list[str]
    series: dict[str, list[float | None]]
    bars: bool = False


@dataclass(frozen=True)
class Result:
    claims: list[Claim]
    tables: list[Table]
    plots: list[Plot] = field(default_factory=list)

    def as_json(self, quick: bool) -> str:
        return json.dumps(asdict(self) | {"quick": quick}, indent=1, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls, text: str, quick: bool) -> "Result":
        stored = json.loads(text)
        if stored["quick"] != quick:
            raise ValueError("it is of the other size")
        claims, plots = stored["claims"], stored["plots"]
        return cls([Claim(**c) for c in claims], stored["tables"], [Plot(**p) for p in plots])


def claims_text(results: Mapping[str, Result]) -> str:
    rows = [
        [f"`dxkit papers {name}`", one.claim, one.paper, one.measured, _VERDICTS[one.held]]
        for name, result in results.items()
        for one in result.claims
    ]
    return _markdown([["command", "claim", "paper", "measured", "held"], *rows])


def result_text(name: str, result: Result) -> str:
    plot = [f"![{'; '.join(one.title for one in result.plots)}]({name}.png)"] * bool(result.plots)
    return "\n\n".join([claims_text({name: result}), *map(_markdown, result.tables), *plot])


def span(values: Sequence[float], style: str) -> str:
    least, most = (f"{one:{style}}" for one in (min(values), max(values)))
    return least if least == most else f"{least} to {most}"


_VERDICTS = {True: "yes", False: "**no**"}


def _markdown(table: Table) -> str:
    head, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])
