"""The default model beside CatBoost's defaults, on the same folds of six public tables."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold

from benchmarks.load import print_table
from churn_service import Model
from churn_training import train

AS_OF = "2016-01-01"
# The target, its value for a leaver, and how the names of ids and leaks begin. Neither method sees those.
TABLES = {
    "bank": ("Exited", "1", ("RowNumber", "CustomerId", "Surname")),
    "telco": ("Churn", "Yes", ("customerID",)),
    "mlc": ("churn", "yes", ("rownames",)),
    "iranian": ("Churn", "1", ()),
    "credit_card": ("Attrition_Flag", "Attrited Customer", ("CLIENTNUM", "Naive_Bayes")),
    "energy_dates": ("churn", "1", ("id",)),
}


def ours(known: pd.DataFrame, held: pd.DataFrame, target: str, positive: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "customers.csv"), Path(folder, "model")
        known.to_csv(source, index=False)
        train(source, out=out, target=target, positive=positive, test_size=0, as_of=AS_OF, quiet=True)
        return np.array([each["probability"] for each in Model.load(out).predict(held, as_of=AS_OF)])


def catboost(known: pd.DataFrame, held: pd.DataFrame, target: str, positive: str) -> np.ndarray:
    x = pd.concat([known, held]).drop(columns=target)
    for name in x.columns[x.columns.str.startswith("date_")]:
        x[name] = (pd.to_datetime(x[name]) - pd.Timestamp(AS_OF)).dt.days
    categories = list(x.select_dtypes(exclude="number"))
    x = x.fillna(dict.fromkeys(categories, ""))
    model = CatBoostClassifier(cat_features=categories, verbose=False, allow_writing_files=False)
    return model.fit(x[: len(known)], known[target] == positive).predict_proba(x[len(known) :])[:, 1]


def compare(path: Path, fold_seed: int) -> np.ndarray:
    """Means over the folds: our AUC, CatBoost's, our log loss, CatBoost's, our mean probability's error."""
    target, positive, unused = TABLES[path.stem]
    table = pd.read_csv(path, na_values=[" "], dtype={target: str}).drop_duplicates()
    table = table.loc[:, ~table.columns.str.startswith(unused)]
    left = (table[target] == positive).to_numpy()
    figures = []
    for known, held in StratifiedKFold(3, shuffle=True, random_state=fold_seed).split(table, left):
        both = [method(table.iloc[known], table.iloc[held], target, positive) for method in (ours, catboost)]
        scores = [figure(left[held], each) for figure in (roc_auc_score, log_loss) for each in both]
        figures.append([*scores, both[0].mean() - left[held].mean()])
    return np.mean(figures, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fold-seed", type=int, default=1, help="The recipe was developed on seed 0.")
    seed = parser.parse_args().fold_seed
    folder = Path(os.environ["CHURN_DATA_DIR"])
    results = {name: compare(folder / f"{name}.csv", seed) for name in TABLES}
    mean = np.mean(list(results.values()), axis=0)
    print_table(
        ["Table", "AUC", "CatBoost", "Lead", "Log loss", "CatBoost", "Mean probability less churn rate"],
        [
            [name, f"{a:.4f}", f"{b:.4f}", f"{a - b:+.4f}", f"{c:.4f}", f"{d:.4f}", f"{error:+.4f}"]
            for name, (a, b, c, d, error) in (results | {"mean": mean}).items()
        ],
    )
    leads = {name: figures[0] - figures[1] for name, figures in results.items()}
    lead, least, loss = mean[0] - mean[1], min(leads.values()), mean[2] - mean[3]
    error = max(abs(figures[4]) for figures in results.values())
    targets = [
        ("Mean AUC at least 0.002 above CatBoost's", lead, lead >= 0.002),
        ("No table more than 0.003 below", least, least >= -0.003),
        ("bank at least 0.004 above", leads["bank"], leads["bank"] >= 0.004),
        ("Mean log loss below CatBoost's", loss, loss < 0),
        ("Mean probability within 0.01 of every churn rate", error, error <= 0.01),
    ]
    print_table(
        ["Target", "Measured", "Verdict"],
        [[text, f"{value:+.4f}", "met" if met else "missed"] for text, value, met in targets],
    )


if __name__ == "__main__":
    main()
