"""The usual batch script: pandas_job.py INPUT OUTPUT."""

import sys

import common
import numpy as np
import pandas as pd

NUMBERS = ["Age", "Tenure", "Balance", "NumOfProducts", "HasCrCard", "IsActiveMember", "EstimatedSalary"]
USED = ["CustomerId", "CreditScore", "Geography", "Gender", *NUMBERS]
run = common.load()
source, target = sys.argv[1:]


def score(rows):
    countries = [rows.Geography == country for country in common.GEO]
    x = np.column_stack([*countries, rows.CreditScore, rows.Gender == "Male", rows[NUMBERS]])
    p = run(x.astype("f"))[:, 0]
    return pd.DataFrame({"CustomerId": rows.CustomerId, "probability": p, "churn": p > 0.5})


if source.endswith(".csv"):
    for i, rows in enumerate(pd.read_csv(source, usecols=USED, chunksize=200_000)):
        score(rows).to_csv(target, index=False, mode="a" if i else "w", header=not i)
else:
    score(pd.read_parquet(source, columns=USED)).to_parquet(target)
