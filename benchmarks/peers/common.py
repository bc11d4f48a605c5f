"""The textbook 12-6-6-1 bank network and its preprocessing, as every peer serves it.

Its weights are random: it is for timing only.
"""

import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime as ort

GEO = {"France": (1, 0, 0), "Germany": (0, 1, 0), "Spain": (0, 0, 1)}
MEAN = np.array([0.5, 0.25, 0.25, 650, 0.55, 39, 5, 76000, 1.5, 0.7, 0.5, 1e5], "f")
STD = np.array([0.5, 0.43, 0.43, 97, 0.5, 10, 2.9, 62000, 0.58, 0.46, 0.5, 57000], "f")


def load():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(Path(__file__).with_name("textbook.onnx"), options)
    return lambda x: session.run(None, {"x": (x - MEAN) / STD})[0]


def encode(rows):
    return np.array(
        [
            (
                *GEO[r["Geography"]],
                r["CreditScore"],
                r["Gender"] == "Male",
                r["Age"],
                r["Tenure"],
                r["Balance"],
                r["NumOfProducts"],
                r["HasCrCard"],
                r["IsActiveMember"],
                r["EstimatedSalary"],
            )
            for r in rows
        ],
        "f",
    )


def answers(p):
    return [{"probability": v, "churn": v > 0.5} for v in p.ravel().tolist()]
