"""The time and peak memory of `churn train`, report included."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.interfaces import AS_OF, wide_table
from benchmarks.load import print_table
from churn_service import Model
from churn_service.tables import write_table
from tests.processes import CHURN, churn


def timed(source: Path, out: Path) -> list[str]:
    started = time.perf_counter()
    process = subprocess.Popen(
        [*CHURN, "train", source, "--out", out, "--as-of", AS_OF], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter() - started
    if status:
        raise SystemExit(f"Training on {source} failed.")
    metadata = Model.load(out).metadata
    size = f"{metadata.training.rows + metadata.metrics['rows']:,} x {len(metadata.columns)}"
    return [
        source.stem,
        size,
        f"{elapsed:.0f}",
        f"{usage.ru_maxrss / 1024:,.0f}",
        f"{metadata.metrics['roc_auc']:.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="keep the models in this folder")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = [
            Path(os.environ["CHURN_DATA_DIR"], f"{table}.csv") for table in ("bank", "telco", "energy_dates")
        ]
        sources.append(folder / "wide.parquet")
        write_table(wide_table(100_000), str(sources[-1]))
        for rows in (1000, 100_000, 1_000_000):
            sources.append(folder / f"sample-{rows}.csv")
            churn("sample", "--rows", rows, "--out", sources[-1])
        results = [timed(source, (keep or folder) / source.stem) for source in sources]
    print_table(["Table", "Rows x columns used", "Seconds", "Peak MB", "Hold-out AUC"], results)


if __name__ == "__main__":
    main()
