"""The default recipe: distil a blend of networks and trees into one network that is cheap to serve."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from churn_service.model.schema import CategoryColumn
from churn_training.networks.knots import spread
from churn_training.networks.narrowing import Narrowed
from churn_training.networks.network import Network
from churn_training.networks.recipe import Fitted
from churn_training.networks.rows import FOLDS, Floats, Rows
from churn_training.networks.student import Student
from churn_training.networks.teacher import Teacher

_MOST_CELLS = 20_000_000
_RAMPS = 12
_MOST_SWAPPED = 0.5
_FEW_ROWS = 10
_GAP_SHARE = 0.005


def fit_best(rows: Rows, restarts: int, rng: np.random.Generator, device: str, bar: tqdm) -> Fitted:
    bar.reset(100)  # The stages add up to 99, so rounding cannot carry the bar past its end.
    narrowed, given = Narrowed(rows, rng), len(rows.columns)
    rows = narrowed.rows
    if rows.x.size > _MOST_CELLS:
        some = rng.choice(len(rows.y), _MOST_CELLS // len(rows.columns), replace=False)
        rows = replace(rows, x=rows.x[some], y=rows.y[some], folds=rows.folds[some])
    teacher = Teacher(rows, rng, device, bar)
    count = int(np.clip(40 * len(rows.y), 48_000, 480_000))
    lessons = [_lesson(rows, teacher, count // FOLDS, turn, rng, bar) for turn in range(FOLDS)]
    x, probabilities = (
        torch.tensor(np.concatenate(each), device=device) for each in zip(*lessons, strict=True)
    )
    starts = (_distil(rows, x, probabilities, bar, 34 / restarts) for _ in range(restarts))
    _, student = min(starts, key=lambda start: start[0])
    network = Network(narrowed.widen(student.parts()), student.first.bias, student.head)
    description = (
        f"A network with hidden layers of {', '.join(map(str, student.hidden))} ReLU units, "
        "distilled from a blend of neural networks and tree ensembles."
    )
    if len(rows.columns) < given:
        description += f" Only the {len(rows.columns)} most useful of its {given} columns affect a score."
    return Fitted(network, teacher.curve, description)


def _distil(rows: Rows, x: Tensor, probabilities: Tensor, bar: tqdm, share: float) -> tuple[float, Student]:
    """Learn with many knots, to see where they are needed; then again with those that serving can afford."""
    ramps = max(_RAMPS, min(len(rows.y) // 100, 96, 2400 // len(rows.columns)))
    steps = len(x) // 160
    knots = [spread(values, column, ramps) for values, column in zip(rows.x.T, rows.columns, strict=True)]
    student = Student(rows, knots, x.device)
    student.learn(x, probabilities, steps, bar, share / 2)
    student = student.pruned(x[:8192], _RAMPS)
    return student.learn(x, probabilities, 2 * steps, bar, share / 2), student


def _lesson(
    rows: Rows, teacher: Teacher, count: int, turn: int, rng: np.random.Generator, bar: tqdm
) -> tuple[Floats, Floats]:
    """Invent customers by swapping some of a real one's values for others'. The teacher scores them."""
    x = rows.x[rng.integers(len(rows.x), size=count)]
    rate = rng.uniform(0, _MOST_SWAPPED, count)
    gaps = []
    for j, (column, values) in enumerate(zip(rows.columns, rows.x.T, strict=True)):
        codes = [column.blank_code, *([column.unknown_code] if isinstance(column, CategoryColumn) else [])]
        swapped = rng.random(count) < rate
        for code in codes:
            # The teacher knows nothing of a code that it hardly saw. The student is shown that code
            # where the teacher is shown a random customer's value, and so learns the average.
            if (np.abs(values - code) < 0.5).sum() < _FEW_ROWS:
                hidden = rng.random(count) < _GAP_SHARE
                gaps.append((np.flatnonzero(hidden), j, code))
                swapped |= hidden
        x[swapped, j] = rng.choice(values, swapped.sum())
    probabilities = teacher.predict(x, turn)
    for hidden_rows, j, code in gaps:
        x[hidden_rows, j] = code
    bar.update(10 / FOLDS)
    return x, probabilities
