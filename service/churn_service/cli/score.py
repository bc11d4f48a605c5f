import atexit
import gc
import os
import signal
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from churn_service.cli import options
from churn_service.cli.options import setting
from churn_service.model.machine import reuse_freed_memory

if TYPE_CHECKING:
    from churn_service.batch.job import Job


class Names(click.types.StringParamType):
    """Column names may hold spaces, so in a variable they are separated by commas."""

    envvar_list_splitter = ","


@click.command()
@click.argument("source", metavar="INPUT", envvar="CHURN_INPUT")
@setting(
    "--out", required=True, metavar="OUTPUT", help="A file, a folder for Parquet, s3://... or - for CSV."
)
@setting("--keep", type=Names(), multiple=True, metavar="COL", help="Copy this column to the output.")
@setting(
    "--reasons", type=click.IntRange(0), default=0, metavar="K", help="Give each score's K largest effects."
)
@setting("--top", type=click.IntRange(1), metavar="N", help="Write only the N most worth contacting, ranked.")
@setting("--value", metavar="COL", help="Rank --top by expected loss: probability times this column.")
@setting(
    "--max-errors",
    type=click.FloatRange(0, 1),
    default=0.01,
    help="Publish nothing if more than this share of rows cannot be scored.",
)
@setting(
    "--allow-shift",
    type=Names(),
    multiple=True,
    metavar="COL",
    help="Publish even if this column has far more blank, unseen or out-of-range values than in training.",
)
@setting(
    "--engine", type=click.Choice(["local", "ray"]), default="local", help="RAY_ADDRESS names a cluster."
)
@setting("--pushgateway", metavar="URL", help="Send the run's metrics to this Prometheus Pushgateway.")
@setting("--job-name", default="churn-batch", help="The job label of those metrics.")
@options.scorer
@options.as_of
@options.reading
def score(
    source: str,
    out: str,
    keep: tuple[str, ...],
    reasons: int,
    top: int | None,
    value: str | None,
    max_errors: float,
    allow_shift: tuple[str, ...],
    engine: str,
    pushgateway: str | None,
    job_name: str,
    model: str | None,
    device: Any,
    threshold: float | None,
    strict: bool,
    as_of: str | None,
    **reading: Any,
) -> None:
    """Score a table of customers.

    INPUT is CSV, TSV, Parquet, JSON Lines or xlsx; a folder of them; an s3:// address; or - for CSV on
    standard input. The output's extension picks its format, and it appears whole or not at all.
    """
    if value and not top:
        raise click.UsageError("--value ranks the call list, so it needs --top.")
    if not 0 <= max_errors <= 1:  # NaN passes click's range.
        raise click.UsageError("--max-errors must be between 0 and 1.")
    started, job, succeeded = time.monotonic(), None, False
    # Kubernetes ends a job with SIGTERM. Leaving by an exception removes the unfinished output.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if engine == "local" and "numpy" not in sys.modules:
            _start_lean()
        from churn_service.batch.cluster import Cluster
        from churn_service.batch.job import Job
        from churn_service.batch.summary import describe
        from churn_service.batch.work import Plan
        from churn_service.model.encoder import parse_as_of
        from churn_service.model.scorer import Scorer
        from churn_service.tables.source import ReadOptions

        if engine == "ray":  # The GPUs are the workers'; this process need not have one.
            scorer = Scorer.load(model, device="cpu", threshold=threshold, strict=strict)
            click.echo(f"Model {scorer.metadata.version} runs on Ray, with --device {device}", err=True)
            for line, _ in scorer.announcements()[1:]:
                click.secho(f"Warning: {line}", err=True, fg="yellow")
        else:
            scorer = options.load_scorer(model, device=device, threshold=threshold, strict=strict)
        if not as_of and any(column.kind == "date" for column in scorer.metadata.columns):
            click.echo("Dates count from today (see --as-of).", err=True)
        plan = Plan(parse_as_of(as_of), keep, reasons, top, value)
        job = Job(scorer, plan, ReadOptions(**reading), max_errors=max_errors, allow_shift=allow_shift)
        job.run(source, out, Cluster(model, scorer, device) if engine == "ray" else None)
        succeeded = True
        click.echo("\n".join(describe(job.counts, scorer.metadata)), err=True)
    finally:
        signal.signal(signal.SIGTERM, earlier)
        if pushgateway:
            _report(pushgateway, job_name, job, succeeded, time.monotonic() - started)


class _NoPandas:
    """If pandas is installed, Arrow spends a fifth of a second importing it just to test for its types."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("churn score does not use pandas", name=name)


def _start_lean() -> None:
    """Settings for a process that does nothing but this job."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Never used, but they spin at start-up.
    sys.meta_path.insert(0, _NoPandas())
    reuse_freed_memory()
    atexit.register(gc.freeze)  # Collecting the libraries' objects would add a tenth of a second to the exit.


def _report(url: str, name: str, job: "Job | None", succeeded: bool, seconds: float) -> None:
    """The scores matter more than their metrics, so a gateway that is down only gets a warning."""
    from http.client import HTTPException

    from churn_service.batch.push import push

    try:
        push(url, name, job, succeeded, seconds)
    except (OSError, ValueError, HTTPException) as error:
        click.secho(f"Warning: the metrics did not reach the Pushgateway: {error}", err=True, fg="yellow")
