"""Decides where and with whom a request is scored."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import perf_counter
from typing import Any, TypeVar

from churn_service.api.metrics import Metrics
from churn_service.api.replies import refused
from churn_service.api.request import Options, Request
from churn_service.model.scorer import Scorer
from churn_service.model.scores import Prediction, Scores

T = TypeVar("T")
_Waiting = tuple[list[Any], float, "asyncio.Future[list[Prediction]]"]
_LARGE_BODY = 1024 * 1024


class Batcher:
    """Small requests that arrive in one turn of the event loop are scored together on the next.

    There is no timer, so a lone request never waits. Larger requests take turns on two threads, one
    for bodies over a megabyte and one for the rest, which leaves the loop free and bounds memory.
    """

    def __init__(self, scorer: Scorer, metrics: Metrics) -> None:
        self._scorer, self._metrics = scorer, metrics
        self._waiting: dict[int, tuple[Options, list[_Waiting]]] = {}
        self._lanes = [(asyncio.Lock(), ThreadPoolExecutor(1, "scoring")) for _ in range(2)]

    def together(self, customers: list[Any], options: Options) -> "asyncio.Future[list[Prediction]]":
        loop = asyncio.get_running_loop()
        # Equal query strings share one cached Options, and its id is far quicker to hash than its fields.
        if (group := self._waiting.get(id(options))) is None:
            group = self._waiting[id(options)] = (options, [])
            loop.call_soon(self._score_waiting, id(options))
        future = loop.create_future()
        group[1].append((customers, perf_counter(), future))
        return future

    def _score_waiting(self, key: int) -> None:
        options, waiting = self._waiting.pop(key)
        customers = [customer for some, _, _ in waiting for customer in some]
        started = perf_counter()
        try:
            scores = self._scorer.score_customers(customers, as_of=options.start, reasons=options.reasons)
            predictions = scores.predictions(customers, self._scorer.metadata.id_column)
        except Exception as error:  # A customer's own faults are in the scores, so this concerns everyone.
            for _, _, future in waiting:
                if not future.done():
                    future.set_exception(error)
            return
        self._metrics.ran(scores, monitor=options.monitor)
        end = 0
        for some, arrived, future in waiting:
            self._metrics.queue_wait.observe(started - arrived)
            end += len(some)
            if not future.done():
                future.set_result(predictions[end - len(some) : end])

    async def at_once(self, request: Request, work: Callable[[Request, list[Scores]], T]) -> T:
        """Like `on_thread`, for work that is too brief to be worth a hand-over."""
        with self._recording(request) as scored:
            return work(request, scored)

    async def on_thread(self, request: Request, work: Callable[[Request, list[Scores]], T]) -> T:
        """Run `work`, which adds whatever it scores to the list that it is given."""
        arrived = perf_counter()
        turn, thread = self._lanes[len(request.body) > _LARGE_BODY]
        hung_up = asyncio.ensure_future(request.receive())  # With the body read, only a disconnect is left.
        try:
            async with turn:
                if hung_up.done():
                    raise refused("abandoned", "the client went away")
                self._metrics.queue_wait.observe(perf_counter() - arrived)
                with self._recording(request) as scored:
                    return await asyncio.get_running_loop().run_in_executor(thread, work, request, scored)
        finally:
            hung_up.cancel()

    @contextmanager
    def _recording(self, request: Request) -> Iterator[list[Scores]]:
        scored: list[Scores] = []
        try:
            yield scored
        finally:
            for scores in scored:
                self._metrics.ran(scores, monitor=request.options.monitor)
