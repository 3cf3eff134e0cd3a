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
SHOWN, TRACE = 10, "trace.csv"
_TITLES = {
    "before": "before",
    "findings": "after, with the findings",
    "fgsm": "  with FGSM inputs instead",
    "random": "  with random inputs instead",
    "none": "  with no extra inputs",
}

train_labels_option = click.option(
    "--train-labels", type=PATH, help="The training inputs' labels, if they are in a separate file."
)


@click.command()
@tools.flags("run", train="Training inputs; by default, the run's.")
@train_labels_option
@click.option(
    "--test", type=PATH, required=True, help="Held-out inputs, on which accuracy is measured."
)
@click.option(
    "--test-labels", type=PATH, help="The test inputs' labels, if they are in a separate file."
)
@click.option(
    "--rounds", default=1, show_default=True, help="How many times to search and then train."
)
@click.option("--epochs", default=1, show_default=True, help="Training epochs in each round.")
@click.option("--rate", default=1e-3, show_default=True, help="The peak learning rate of AdamW.")
@click.option(
    "--vote",
    type=click.Choice(["seed", "finding"]),
    default="seed",
    show_default=True,
    help="If a seed has no label, its finding gets the models' majority vote: on the seed, or on "
    "the finding.",
)
@click.option(
    "--search-limit",
    default=2000,
    show_default=True,
    help="How many test inputs to search, before and after training, to measure the gain.",
)
@click.option(
    "--search-constraint",
    "search_constraints",
    multiple=True,
    metavar="SPEC",
    help="The constraint of that search. By default, the run's.",
)
@click.option(
    "--baselines/--no-baselines",
    default=True,
    help="Also train with FGSM, random and no extra inputs. That takes four times as long.",
)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="The folder for the new weights. By default, beside the old ones.",
)
@click.option("--overwrite", is_flag=True, help="Replace weights from an earlier retraining.")
@tools.flags("allow", "device", "as_json")
def retrain(run: Path, as_json: bool, **flags: Any) -> None:
    """Fine-tune a run's models on its findings and the training data, and measure the gain.

    The old weights are kept.
    """
    from dxkit_repair import retraining

    done = tools.quietly(retraining.retrain, run, **flags)
    tools.show(as_json, asdict(done), retraining_text(done))


def retraining_text(done: "Retraining") -> str:
    before = done.outcomes["before"]
    rows = [["", "inputs added", *before.accuracy, "findings", "change", "fail unchanged"]]
    for name, one in done.outcomes.items():
        known = before.findings and one is not before
        change = f"{one.findings / before.findings - 1:+.0%}" if known else ""
        right = (f"{share:.2%}" for share in one.accuracy.values())
        counts = f"{one.findings:,}", change, f"{one.already_disagree:,}"
        rows.append([_TITLES[name], f"{one.extra_inputs:,}", *right, *counts])
    lines = [
        f"Each model's accuracy on {done.held_out:,} held-out inputs, and what a new search finds "
        f"from {done.searched:,} of them:",
        *("", tools.text_table(rows), ""),
    ]
    plain = done.outcomes.get("none", before)
    if done.outcomes["findings"].findings >= plain.findings > 0:
        lines.append("The findings did not help. Try more seeds in the run, or more --rounds.")
    if done.left_out:
        lines.append(f"Left out: {done.left_out:,} test inputs that were seeds or training inputs.")
    if done.guessed:
        lines.append(
            f"{done.guessed:,} findings were labelled by majority vote, which is only a guess."
        )
    return "\n".join(lines + [f"New weights for {name}: {to}" for name, to in done.weights.items()])


@click.command()
@tools.flags("run", train="Training inputs; by default, the run's.")
@train_labels_option
@click.option(
    "--from", "from_", metavar="CLASS", help="The right class. By default, that of the worst fault."
)
@click.option("--to", metavar="CLASS", help="The class that the model gave instead.")
@click.option(
    "--method",
    type=click.Choice(["logits", "ssim"]),
    default="logits",
    show_default=True,
    help="logits: score a sample by its logit for --from minus its logit for --to. ssim: by its "
    "similarity to the nearest findings, as DeepXplore does.",
)
@click.option("--logits-of", metavar="NAME", help="Use this model's logits, not the mean of all.")
@click.option("--out", type=PATH, metavar="FILE.csv", help="The ranking.  [default: RUN/trace.csv]")
@click.option("--overwrite", is_flag=True, help="Replace the file that --out names.")
@tools.flags("allow", "device", "as_json")
def trace(run: Path, out: Path | None, overwrite: bool, as_json: bool, **flags: Any) -> None:
    """Find the training samples that are labelled --to, but look like the class --from."""
    from dxkit_repair import tracing

    opened = dxkit.Run(run)
    reads, path = [opened.files, flags["train"], flags["train_labels"]], out or opened.path / TRACE
    with (
        nullcontext() if out else opened.locked(),
        tools.written(out, overwrite, reads=reads)
        if out
        else tools.view_written(opened.path, TRACE, reads) as draft,
    ):
        done = tools.quietly(tracing.trace, opened, **flags)
        rows = [
            [one.index, one.name, f"{one.score:.4f}", int(rank < done.suspects)]
            for rank, one in enumerate(done.samples)
        ]
        head = ["index", "name", "score", "suspect"]
        tools.write_csv(draft, [head, *rows])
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
