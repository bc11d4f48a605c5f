"""`churn sample`."""

import click


@click.command()
@click.option("--rows", type=click.IntRange(1), default=10_000, help="How many customers.")
@click.option("--out", required=True, metavar="FILE", help="Its extension picks the format; - prints CSV.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed gives other customers.")
def sample(rows: int, out: str, seed: int) -> None:
    """Write synthetic, labelled bank customers, which the bundled model can score."""
    from churn_service.tables import write_table
    from churn_training.sample import sample_batches

    write_table(sample_batches(rows, seed), out)
    click.echo(f"Wrote {rows:,} synthetic customers to {out}.", err=True)
