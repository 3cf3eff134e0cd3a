from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import dxkit
from dxkit import tools


def _guess(run: dxkit.Run) -> list[str]:
    """What a fault does not tell of the model that it names."""
    if len(run.kinds) == 2:
        return [
            "A fault names the model whose answer changed. With two models there is no vote, and "
            "either may be the wrong one."
        ]
    vote = "Which model is wrong is a guess: a majority vote is not a label."
    return [vote] * (len(run.kinds) > 2)


def _on_real_inputs(run: dxkit.Run) -> list[str]:
    summary = run.summary()
    if not (count := summary["already_disagree"]):
        return []
    what = "The models already disagree" if len(run.kinds) > 1 else "A fault already shows"
    folders = f"{tools.quoted(run.path)} {tools.quoted(run.path / 'set-apart')}"
    return [
        f"{what} on {count:,} of {summary['screened']:,} real inputs "
        f"({count / summary['screened']:.1%}), before any change. Look at those first:\n"
        f"  dxkit export {folders} --set-apart"
    ]


@click.command()
@tools.flags("run")
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="How many.")
@tools.flags(domain="The run's domain, if that is not a plugin.")
@tools.flags("as_json")
def faults(run: Path, top: int, domain: str | None, as_json: bool) -> None:
    """Group a run's findings into faults, the worst first.

    They are ranked by the model's confidence, the smallness of the change, and how many seeds show
    them. --json gives them all.
    """
    from dxkit_triage import grouping

    groups = grouping.faults(opened := dxkit.Run(run, domain=domain))
    rows = [
        [
            "fault",
            "seeds",
            "confidence",
            f"change, in {grouping.size_unit_of(opened.domain)}",
            "see",
        ]
    ]
    for one in groups[:top]:
        sure = "" if one.confidence is None else f"{one.confidence:.0%}"
        rows.append(
            [str(one.fault), f"{one.seeds:,}", sure, f"{one.size:,.6g}", f"#{one.findings[0]}"]
        )
    parts = [*_on_real_inputs(opened), f"Distinct faults: {len(groups):,}."]
    parts += [tools.text_table(rows), *_guess(opened)] * bool(groups)
    listed = [asdict(one) | {"fault": one.fault._asdict()} for one in groups]
    tools.show(
        as_json, {"already_disagree": len(opened.set_apart), "faults": listed}, "\n\n".join(parts)
    )


@click.command()
@tools.flags("run")
@click.option("--steps", default=24, show_default=True, metavar="N", help="Of each descent.")
@click.option(
    "--all-faults", is_flag=True, help="A finding that shows several must keep each, not just one."
)
@tools.flags("referee", "device", "as_json")
def shrink(run: Path, as_json: bool, **flags: Any) -> None:
    """Make each finding the smallest change found that shows the same fault.

    From then on, a finding is its shrunk form. `dxkit export --originals` gives the first forms.
    This imports the code that the run names, and says which.
    """
    from dxkit_triage import shrinking

    done = tools.quietly(shrinking.shrink, run, progress=True, **flags)
    text = (
        f"Shrank {done.shrunk:,} of {done.findings:,} findings. The median change ({done.unit}) "
        f"was {done.before:,.6g}, and is now {done.after:,.6g}."
    )
    if done.unconfirmed:
        text += f"\nLeft alone: {done.unconfirmed:,} that the models or referee do not bear out."
    tools.show(as_json, asdict(done), text)


@click.command()
@tools.flags("run", train="Training inputs; by default, the run's.")
@tools.flags("referee", domain="The run's domain, if that is not a plugin.")
@tools.flags("device", "as_json")
def judge(run: Path, domain: str | None, as_json: bool, **flags: Any) -> None:
    """Ask whether a run's findings are fair inputs, and note the answers on each.

    With --referee, this imports the code that the run names, and says which.
    """
    from dxkit_triage import judging

    opened = dxkit.Run(run, domain=domain)
    done = tools.quietly(judging.judge, opened, **flags)
    lines = [f"Findings: {done.findings:,}."]
    if done.similarity is not None:
        lines.append(
            f"Similarity to the seed: a median of {done.similarity:.3f}, where 1 is equal."
        )
    lines.append(
        "Add --train PATH to see how far they lie from the training data."
        if done.far is None
        else f"Distance from the training data, as a percentile of real held-out inputs: a median "
        f"of {done.distance_percentile:.0f}, and {done.seed_percentile:.0f} for their seeds. "
        f"Past the {judging.FAR}th: {done.far:,}."
    )
    lines.append(
        "Add --referee MODEL to ask a model that was kept out of the search."
        if done.upheld is None
        else f"The referee gives the seed's answer on {done.upheld:,} "
        f"({done.upheld / done.findings:.1%})."
    )
    tools.show(
        as_json, asdict(done), "\n".join(lines + _guess(opened) if done.findings else lines[:1])
    )
