"""One run: read, score, check, and only then publish."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, TypeVar

from churn_service.batch.call_list import ranked
from churn_service.batch.cluster import Cluster
from churn_service.batch.summary import Counts, check
from churn_service.batch.work import Plan, Result, Work
from churn_service.errors import ChurnError
from churn_service.model.drift import Tally
from churn_service.model.machine import usable_cores
from churn_service.model.scorer import Scorer
from churn_service.tables.destination import Destination
from churn_service.tables.files import File, Location, input_files
from churn_service.tables.header import match_names
from churn_service.tables.reader import Batch, Reader
from churn_service.tables.source import DEFAULTS, ReadOptions
from churn_service.tables.writers import write_tables

Item = TypeVar("Item")
Done = TypeVar("Done")
# Each thread holds a piece, and past this many the one that reads and writes cannot feed them.
_MAX_THREADS = 12


class Job:
    def __init__(
        self,
        scorer: Scorer,
        plan: Plan,
        options: ReadOptions = DEFAULTS,
        *,
        max_errors: float = 0.01,
        allow_shift: Sequence[str] = (),
    ) -> None:
        names = scorer.encoder.names
        allowed = match_names(allow_shift, names)
        if unknown := [name for name in allow_shift if name not in allowed]:
            raise ChurnError(
                f"--allow-shift {unknown[0]} is not one of the model's columns: {', '.join(names)}"
            )
        self._check = partial(check, max_errors=max_errors, allow_shift=[names[j] for j in allowed.values()])
        self._scorer, self._options = scorer, options
        self._plan = replace(plan, as_of=plan.as_of or date.today())  # One day, even across midnight.
        self._work = Work(scorer, self._plan)
        self.metadata = scorer.metadata
        self.counts = Counts(Tally(scorer.metadata.columns))

    def run(self, source: Location, out: Location, cluster: Cluster | None = None) -> None:
        destination, plan = Destination(out), self._plan
        threads = min(usable_cores(), _MAX_THREADS)
        with ExitStack() as stack:
            files = stack.enter_context(input_files(source))
            destination.check_apart_from(source, files)
            first = Reader(files[0], self._work.request, self._options)
            pool = ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
            in_order = partial(_in_order, pool, threads + 2)
            if cluster:
                results = stack.enter_context(cluster.results(files, first.request, self._options, plan))
            else:
                results = in_order(self._work, self._pieces(files, first))
            tables = self._tables(results, first, stack.enter_context(_progress(len(files))))
            if plan.top:
                tables = iter([ranked(tables, self._scorer, plan.top, plan.value, plan.reasons)])
            write_tables(tables, destination, in_order)

    def _pieces(self, files: list[File], first: Reader) -> Iterator[Callable[[], Batch]]:
        yield from first.pieces()
        for file in files[1:]:
            yield from Reader(file, first.request, self._options).pieces()

    def _tables(
        self, results: Iterable[Result], first: Reader, advance: Callable[[float], object]
    ) -> Iterator[Any]:
        for result in results:
            table = self._work.layout.renumbered(result.table, first.request, self.counts.rows)
            self.counts += result.counts
            advance(result.share)
            yield table
        self._check(self.counts)


def _in_order(
    pool: ThreadPoolExecutor, ahead: int, function: Callable[[Item], Done], items: Iterable[Item]
) -> Iterator[Done]:
    """Unlike `pool.map`, this takes only a few items ahead, which is what bounds memory."""
    pending: deque[Future[Done]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) >= ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextmanager
def _progress(files: int) -> Iterator[Callable[[float], object]]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from tqdm import tqdm

    shape = "Scoring {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"
    with tqdm(total=files, bar_format=shape, leave=False) as bar:
        yield lambda share: bar.update(min(share, files - bar.n))
