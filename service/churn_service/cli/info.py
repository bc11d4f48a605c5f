from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from churn_service.cli import options

if TYPE_CHECKING:
    from churn_service.model.schema import Column


@click.command()
@options.model
@options.device
@options.threshold
@click.option("--json", "as_json", is_flag=True, help="Print what GET /v1/model answers.")
def info(model: str | None, device: str, threshold: float | None, as_json: bool) -> None:
    """Show a model's columns and figures, and the device it would use."""
    from churn_service.model.description import describe

    about = describe(options.load_scorer(model, device=device, threshold=threshold))
    if as_json:
        click.echo(about.model_dump_json(indent=2))
        return
    figures = {
        name: f"{value:.4f}" for name, value in (about.metrics or {}).items() if isinstance(value, float)
    }
    sections: dict[str, Mapping[str, object]] = {
        "Model": {
            "version": about.version,
            "device": f"{about.device} ({about.device_reason})",
            "predicts": f"{about.target.column} = {about.target.positive}",
            "threshold": about.threshold,
            "id column": about.id_column or "none",
            "trained on": f"{about.training.rows:,} rows, of whom {about.training.churn_rate:.1%} left",
            "network": about.training.network,
        },
        "Columns": {column.name: f"{column.kind:9} {_values(column)}" for column in about.columns},
        "Left out": {left.column: left.reason for left in about.left_out},
        "Hold-out figures": figures,
    }
    for title, rows in sections.items():
        if rows:
            width = max(map(len, rows))
            click.echo(
                "\n".join([title, *(f"  {name:{width}}  {value}" for name, value in rows.items()), ""])
            )


def _values(column: "Column") -> str:
    if column.kind == "category":
        more = len(column.categories) - 6
        return ", ".join(column.categories[:6]) + (f" and {more:,} more" if more > 0 else "")
    return f"{column.low:.10g} to {column.high:.10g}" + " days from the as-of date" * (column.kind == "date")
