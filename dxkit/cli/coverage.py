from typing import Any

import click

from dxkit.cli import shared


@click.command()
@shared.models_option
@click.option("--inputs", "seeds", type=shared.PATH, required=True, help="A folder or a file.")
@shared.criteria_option
@shared.limit_option
@shared.domain_option
@shared.batch_size_option
@shared.device_option
@shared.json_option
def coverage(as_json: bool, **flags: Any) -> None:
    """Measure how much of each model some inputs exercise."""
    from dxkit.api.measuring import measure
    from dxkit.api.summary_text import coverage_text, table
    from dxkit.runner.coverage import unit_of

    with shared.quiet_stdout():
        measured = measure(shared.given(flags), progress=True)
    values = measured.values()
    if as_json:
        shared.print_json({"coverage": values})
        return
    rows = [["model", *next(iter(values.values()))]]
    for model, criteria in measured.criteria.items():
        cells = (coverage_text(values[model][spec], unit_of(one)) for spec, one in criteria.items())
        rows.append([model, *cells])
    click.echo(table(rows))
