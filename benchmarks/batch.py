"""The batch job beside a pandas script and a Polars script, as whole processes, in one run."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.load import print_table
from churn_service.model.machine import usable_cores
from tests.processes import CHURN, churn, environment

PEERS = Path(__file__).parent / "peers"
FORMATS = {"csv": "CSV", "parquet": "Parquet"}


def commands(source: Path) -> dict[str, list[object]]:
    out = source.with_stem("scores")
    peers = {
        name: [sys.executable, PEERS / f"{name.lower()}_job.py", source, out] for name in ("pandas", "Polars")
    }
    return {"churn": [*CHURN, "score", source, "--out", out], **peers}


def seconds(command: list[object]) -> float:
    Path(str(command[-1])).unlink(missing_ok=True)
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), env=environment(), capture_output=True, check=True)
    return time.perf_counter() - started


def timings(label: str, source: Path, repeats: int) -> list[str]:
    """Medians. The jobs take turns, so that a busy moment does not fall on one of them."""
    rounds = [[seconds(command) for command in commands(source).values()] for _ in range(repeats)]
    ours, pandas, polars = map(statistics.median, zip(*rounds, strict=True))
    return [
        label,
        *(f"{s:.2f} s" for s in (ours, pandas, polars)),
        f"{pandas / ours:.2f}x",
        f"{polars / ours:.2f}x",
    ]


def peak_memory(source: Path) -> str:
    """Anonymous memory, sampled every 5 ms. It leaves out libraries and the page cache."""
    command, peak = list(map(str, commands(source)["churn"])), 0
    with subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            lines = Path(f"/proc/{job.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
            time.sleep(0.005)
    if job.returncode:
        raise subprocess.CalledProcessError(job.returncode, command)
    return f"{peak * 1024 / 1e6:.0f} MB"


def make_inputs(folder: Path, rows: int) -> None:
    """The Parquet file has row groups of a million, as pandas and most warehouses write it."""
    churn("sample", "--rows", rows, "--out", folder / "in.csv")
    options = pyarrow.csv.ReadOptions(block_size=80 * 2**20)
    with (
        pyarrow.csv.open_csv(folder / "in.csv", options) as batches,
        pq.ParquetWriter(folder / "in.parquet", batches.schema) as writer,
    ):
        for batch in batches:
            writer.write_table(pa.table(batch), row_group_size=len(batch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--large-rows", type=int, default=50_000_000, help="for memory; 0 leaves it out")
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_inputs(folder, 100)
        times = [timings("CSV, 100 rows", folder / "in.csv", arguments.repeats)]
        make_inputs(folder, arguments.rows)
        for extension, name in FORMATS.items():
            label = f"{name}, {arguments.rows:,} rows"
            times.append(timings(label, folder / f"in.{extension}", arguments.repeats))
        print(f"Whole processes on {usable_cores()} cores, median of {arguments.repeats}.\n")
        print_table(
            ["Input", "churn score", "pandas", "Polars", "Speed over pandas", "Speed over Polars"], times
        )
        memory = []
        for rows in filter(None, (arguments.rows, arguments.large_rows)):
            if rows != arguments.rows:
                make_inputs(folder, rows)
            memory.append([f"{rows:,} rows", *(peak_memory(folder / f"in.{e}") for e in FORMATS)])
        print_table(["Peak anonymous memory", *FORMATS.values()], memory)


if __name__ == "__main__":
    main()
