"""The service under stress: probes beside the largest batches, overload, and a soak."""

import argparse
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from benchmarks.load import as_json, load, print_table, sample_customers
from benchmarks.serving import ours
from churn_service import Model
from tests.processes import Server


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def under(
    server: Server, one: bytes, path: str, bodies: list[bytes], connections: int, seconds: int
) -> list[str]:
    """Probe and predict ten times a second while wrk sends `bodies`."""
    process = psutil.Process(server.process.pid)
    probes, singles, memory = [], [], []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(load, server.url + path, bodies, connections, seconds)
        while not running.done():
            probes.append(milliseconds(lambda: server.get("/healthz").raise_for_status()))
            singles.append(milliseconds(lambda: server.post("/v1/predict", content=one).raise_for_status()))
            memory.append(process.memory_info().rss / 1e6)
            time.sleep(0.1)
    result = running.result()
    return [
        f"{result.per_second * seconds:,.0f}",
        f"{result.errors:,.0f}",
        *(f"{np.median(times):.0f} / {max(times):.0f}" for times in (probes, singles)),
        ", ".join(f"{quarter.max():.0f}" for quarter in np.array_split(np.array(memory), 4)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak-seconds", type=int, default=600)
    soak = parser.parse_args().soak_seconds
    customers = sample_customers(100_000, [column.name for column in Model.load().metadata.columns])
    sizes = random.Random(0).choices([1, 1, 1, 1, 2, 5, 20], k=1000) + random.Random(0).sample(
        range(5000), 40
    )
    random.Random(0).shuffle(sizes)
    mixed = [as_json({"customers": customers[i : i + size]}) for i, size in enumerate(sizes)]
    largest, batch = [as_json({"customers": customers})], "/v1/predict/batch"
    rows = []
    for name, *work in (
        ("100,000 customers a request, 4 connections", batch, largest, 4, 20),
        ("The same from 32 connections, past the queue", batch, largest, 32, 20),
        (f"Soak: 1 to 5,000 customers, 64 connections, {soak} s", batch, mixed, 64, soak),
    ):
        with ours() as server:
            rows.append([name, *under(server, as_json(customers[0]), *work)])
    timings = [f"{what}, median / worst ms" for what in ("Probe", "One customer")]
    print_table(["Load", "Requests", "Refused or failed", *timings, "Peak MB in each quarter"], rows)


if __name__ == "__main__":
    main()
