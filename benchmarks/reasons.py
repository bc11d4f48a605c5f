"""The speed of reasons on the bundled model, and their agreement with exact Shapley values."""

import os
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.csv
import shap

from churn_service import Model
from churn_service.model.scorer import Scorer


def main() -> None:
    bank = pyarrow.csv.read_csv(Path(os.environ["CHURN_DATA_DIR"], "bank.csv"))
    table = bank.take(np.arange(100_000) % len(bank))
    seconds = min(timeit.repeat(partial(Model.load().predict_table, table, reasons=3), number=1, repeat=3))
    print(f"{len(table) / seconds:,.0f} customers a second (target 25,000; goal 50,000)")

    scorer = Scorer.load()
    reference = scorer.encoder.encode_customers(scorer.metadata.reference.customers).x.T
    x = scorer.encoder.encode_customers(bank.slice(0, 500).to_pylist()).x
    exact = shap.ExactExplainer(lambda rows: scorer.session.probabilities(rows.T.astype("f")), reference)
    truth, reasons = exact(x.T, silent=True).values, scorer.explain(x, len(x))
    agreement = np.mean(reasons.column[:, 0] == np.abs(truth).argmax(axis=1))
    error = np.abs(reasons.effect - np.take_along_axis(truth, reasons.column, 1)).mean()
    print(
        f"The top reason agrees for {agreement:.1%} of 500 (target 90%); mean error {100 * error:.2f} points"
    )


if __name__ == "__main__":
    main()
