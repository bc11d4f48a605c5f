"""The teacher: neural networks, boosted trees and extra trees. They err differently, so are blended."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier
from tqdm import tqdm

from churn_service.model.schema import CategoryColumn
from churn_training.networks.ensemble import Ensemble
from churn_training.networks.rows import Floats, Rows

Doubles = NDArray[np.float64]
_EXTRA_TREES = 24
_ROWS_A_FOREST = 10_000


class Teacher:
    def __init__(self, rows: Rows, rng: np.random.Generator, device: str, bar: tqdm) -> None:
        self._networks = Ensemble(rows, device, bar, 40)
        self.curve = self._networks.curve
        self._trees = []
        out_of_fold = np.tile(self._networks.out_of_fold, (3, 1))
        for fold in range(rows.fold_count):
            held = rows.folds == fold
            if np.ptp(rows.y[~held]):  # Otherwise this fold holds every leaver, and trees cannot be fitted.
                self._trees.append(_Trees(rows, held, rng))
                out_of_fold[1:, held] = self._trees[-1].predict(rows.x[held])
            bar.update(15 / rows.fold_count)
        self._weights = blend(_log_odds(out_of_fold), rows.y)

    def predict(self, x: Floats, turn: int) -> Floats:
        """Probabilities from all the networks and one fold's trees. The student averages over the turns."""
        each = np.tile(self._networks.predict(x), (3, 1))
        if self._trees:
            each[1:] = self._trees[turn % len(self._trees)].predict(x)
        return np.asarray(expit(_log_odds(each) @ self._weights[:3] + self._weights[3]), np.float32)


class _Trees:
    """Boosted trees and a forest of extra trees, fitted without the held rows, which stop the boosting."""

    def __init__(self, rows: Rows, held: NDArray[np.bool_], rng: np.random.Generator) -> None:
        x, y = rows.x[~held], rows.y[~held]
        self._boosted = HistGradientBoostingClassifier(
            learning_rate=0.08,
            max_iter=500,
            max_leaf_nodes=int(np.clip(len(held) ** 0.5 / 6, 6, 48)),
            min_samples_leaf=10,
            max_features=0.3,
            l2_regularization=3,
            categorical_features=[isinstance(column, CategoryColumn) for column in rows.columns],
            early_stopping=True,
            n_iter_no_change=20,
            random_state=rng.integers(2**32),
        ).fit(x, y, X_val=rows.x[held], y_val=rows.y[held])
        some = rng.permutation(len(y))[:_ROWS_A_FOREST]
        self._rate = y.mean()
        self._forest = ExtraTreesRegressor(
            _EXTRA_TREES, max_features=0.5, min_samples_leaf=2, random_state=rng.integers(2**32)
        ).fit(x[some], y[some])

    def predict(self, x: Floats) -> tuple[Doubles, Doubles]:
        # The churn rate has one vote, so that a unanimous forest is not infinitely sure.
        votes = (self._forest.predict(x) * _EXTRA_TREES + self._rate) / (_EXTRA_TREES + 1)
        return self._boosted.predict_proba(x)[:, 1], votes


def blend(scores: Doubles, y: Floats) -> Doubles:
    """Weights, never negative, for the log-odds [rows, 3] of networks, boosting and forest; and an offset.

    A small table's scores are too noisy to choose the weights alone, so a penalty holds them near the usual
    ones: firmly in their balance, and loosely in their sum, which calibrates. The forest's steadiness is
    worth most when rows are few.
    """
    forest = 200 / (len(y) + 400)
    usual = np.array([0.6 * (1 - forest), 0.4 * (1 - forest), forest])
    penalty = 200 * (np.eye(3) - 1 / 3) + 10

    def objective(weights: Doubles) -> tuple[float, Doubles]:
        z, away = scores @ weights[:3] + weights[3], weights[:3] - usual
        errors = expit(z) - y
        loss = (np.logaddexp(0, z) - y * z).sum() + away @ penalty @ away
        return loss, np.append(errors @ scores + 2 * penalty @ away, errors.sum())

    bounds = [(0, None)] * 3 + [(None, None)]
    return np.asarray(minimize(objective, np.append(usual, 0), jac=True, bounds=bounds).x)


def _log_odds(probabilities: Floats) -> Doubles:
    return np.asarray(logit(np.clip(probabilities.T.astype(np.float64), 1e-4, 1 - 1e-4)))
