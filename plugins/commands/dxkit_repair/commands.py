from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import dxkit
from dxkit import tools

if TYPE_CHECKING:
    from dxkit_repair.retraining import Retraining

PATH = click.Path(path_type=Path)
SHOWN = 10
_TITLES = {
    "before": "before",
    "findings": "after, with the findings",
    "fgsm": "  with FGSM inputs instead",
    "random": "  with random inputs instead",
    "none": "  with no extra inputs",
}

train_labels_option = click.option(
    "--train-labels", type=PATH, help="Their classes, unless they come with them."
)


@click.command()
@tools.flags("run", train="Training inputs; by default, the run's.")
@train_labels_option
@click.option("--test", type=PATH, required=True, help="Held-out inputs, to measure on.")
@click.option("--test-labels", type=PATH, help="Their classes, likewise.")
@click.option("--rounds", default=1, show_default=True, help="Of searching and training.")
@click.option("--epochs", default=1, show_default=True, help="In each round.")
@click.option("--rate", default=1e-3, show_default=True, help="AdamW's highest learning rate.")
@click.option(
    "--vote",
    type=click.Choice(["seed", "finding"]),
    default="seed",
    show_default=True,
    help="Where the models vote, for a finding whose seed has no label.",
)
@click.option("--search-limit", default=2000, show_default=True, help="Seeds of the fresh search.")
@click.option(
    "--search-constraint",
    "search_constraints",
    multiple=True,
    metavar="SPEC",
    help="For the fresh search; by default, the run's.",
)
@click.option(
    "--baselines/--no-baselines",
    default=True,
    help="Also train with FGSM, random and no extra inputs. That takes four times as long.",
)
@click.option(
    "--out", type=PATH, metavar="DIR", help="For the weights; by default, beside the old."
)
@click.option("--overwrite", is_flag=True, help="Replace weights from an earlier retraining.")
@tools.flags("device", "as_json")
def retrain(run: Path, as_json: bool, **flags: Any) -> None:
    """Fine-tune a run's models on its findings and the training data, and measure the gain.

    The old weights stay as they are. This imports the code that the run names, and says which.
    """
    from dxkit_repair import retraining

    done = tools.quietly(retraining.retrain, run, **flags)
    tools.show(as_json, asdict(done), retraining_text(done))


def retraining_text(done: "Retraining") -> str:
    before = done.outcomes["before"]
    rows = [["", "extra", *before.accuracy, "findings", "change", "set apart"]]
    for name, one in done.outcomes.items():
        known = before.findings and one is not before
        change = f"{one.findings / before.findings - 1:+.0%}" if known else ""
        right = (f"{share:.2%}" for share in one.accuracy.values())
        counts = f"{one.findings:,}", change, f"{one.already_disagree:,}"
        rows.append([_TITLES[name], f"{one.extra_inputs:,}", *right, *counts])
    lines = [
        f"Accuracy on {done.held_out:,} held-out inputs; a fresh search from {done.searched:,}:",
        *("", tools.text_table(rows), ""),
    ]
    plain = done.outcomes.get("none", before)
    if done.outcomes["findings"].findings >= plain.findings > 0:
        lines.append("The findings did not help. Try more seeds in the run, or more --rounds.")
    if done.left_out:
        lines.append(f"Left out: {done.left_out:,} test inputs that were seeds or training inputs.")
    if done.guessed:
        lines.append(f"{done.guessed:,} findings were labelled by a vote, which is only a guess.")
    return "\n".join(lines + [f"New weights for {name}: {to}" for name, to in done.weights.items()])


@click.command()
@tools.flags("run", train="Training inputs; by default, the run's.")
@train_labels_option
@click.option("--from", "from_", metavar="CLASS", help="By default, that of the worst fault.")
@click.option("--to", metavar="CLASS", help="The class that the model gave instead.")
@click.option(
    "--method",
    type=click.Choice(["logits", "ssim"]),
    default="logits",
    show_default=True,
    help="Score by the models' logit for --from less that for --to; or, as DeepXplore does, by the "
    "SSIM to the nearest finding.",
)
@click.option("--logits-of", metavar="NAME", help="Use this model's logits, not the mean of all.")
@click.option("--out", type=PATH, metavar="FILE.csv", help="The ranking.  [default: RUN/trace.csv]")
@click.option("--overwrite", is_flag=True, help="Replace the file that --out names.")
@tools.flags("device", "as_json")
def trace(run: Path, out: Path | None, overwrite: bool, as_json: bool, **flags: Any) -> None:
    """Rank the training samples most likely behind a fault, and say which seem mislabelled.

    This imports the code that the run names, and says which.
    """
    from dxkit_repair import tracing

    opened = dxkit.Run(run)
    with nullcontext() if out else opened.locked():
        done = tools.quietly(tracing.trace, opened, **flags)
        path = out or opened.path / "trace.csv"
        rows = [
            [one.index, one.name, f"{one.score:.4f}", int(rank < done.suspects)]
            for rank, one in enumerate(done.samples)
        ]
        head = ["index", "name", "score", "suspect"]
        tools.write_csv(path, [head, *rows], overwrite=overwrite or not out)
    first = [[str(one.name or one.index), f"{one.score:.3f}"] for one in done.samples[:SHOWN]]
    text = (
        f"Of the {len(done.samples):,} training samples labelled {done.after}, {done.suspects:,} "
        f"look like {done.before}.\n\n{tools.text_table([['sample', 'score'], *first])}\n\n"
        f"The whole ranking: {path}. Look at the samples before you relabel them."
    )
    if not done.clear:
        text += (
            "\nThe two classes' scores overlap, so that count means little. Use only the ranking."
        )
    keys = ("before", "after", "method", "suspects", "clear")
    values = {key: getattr(done, key) for key in keys}
    tools.show(as_json, values | {"samples": list(map(asdict, done.samples)), "table": path}, text)
