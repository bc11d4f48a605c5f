"""The teacher: neural networks and boosted trees. They err in different places, so a blend beats either."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from tqdm import tqdm

from churn_service.model.schema import CategoryColumn
from churn_training.networks.ensemble import Ensemble
from churn_training.networks.rows import Floats, Rows

Doubles = NDArray[np.float64]

# Out-of-fold scores of a small table are too noisy to choose the weights alone, so a quadratic penalty
# holds them near the usual ones: firmly in their balance, and loosely in their sum, which calibrates.
_USUAL_WEIGHTS = np.array([0.6, 0.4])
_PENALTY = 100 * np.array([[1, -1], [-1, 1]]) + 10


class Teacher:
    def __init__(self, rows: Rows, rng: np.random.Generator, device: str, bar: tqdm) -> None:
        self._networks = Ensemble(rows, device, bar, 40)
        self.curve = self._networks.curve
        self._trees = []
        out_of_fold = self._networks.out_of_fold.copy()
        for fold in range(rows.fold_count):
            held = rows.folds == fold
            if np.ptp(rows.y[~held]):  # Otherwise one group holds every leaver.
                self._trees.append(_boost(rows, held, rng))
                out_of_fold[held] = self._trees[-1].predict_proba(rows.x[held])[:, 1]
            bar.update(15 / rows.fold_count)
        self._weights = blend(_log_odds(self._networks.out_of_fold, out_of_fold), rows.y)

    def predict(self, x: Floats, turn: int) -> Floats:
        """Probabilities from all the networks and one fold's trees. The student averages over the turns."""
        networks = trees = self._networks.predict(x)
        if self._trees:
            trees = self._trees[turn % len(self._trees)].predict_proba(x)[:, 1]
        return np.asarray(
            expit(_log_odds(networks, trees) @ self._weights[:2] + self._weights[2]), np.float32
        )


def blend(scores: Doubles, y: Floats) -> Doubles:
    """Weights, never negative, for the networks' and the trees' log-odds [rows, 2]; then an intercept."""

    def objective(weights: Doubles) -> tuple[float, Doubles]:
        z, away = scores @ weights[:2] + weights[2], weights[:2] - _USUAL_WEIGHTS
        errors = expit(z) - y
        loss = (np.logaddexp(0, z) - y * z).sum() + away @ _PENALTY @ away
        return loss, np.append(errors @ scores + 2 * _PENALTY @ away, errors.sum())

    bounds = [(0, None), (0, None), (None, None)]
    return np.asarray(minimize(objective, np.append(_USUAL_WEIGHTS, 0), jac=True, bounds=bounds).x)


def _boost(rows: Rows, held: NDArray[np.bool_], rng: np.random.Generator) -> HistGradientBoostingClassifier:
    model = HistGradientBoostingClassifier(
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
    )
    return model.fit(rows.x[~held], rows.y[~held], X_val=rows.x[held], y_val=rows.y[held])


def _log_odds(*probabilities: Floats) -> Doubles:
    return np.asarray(logit(np.clip(np.stack(probabilities, axis=1, dtype=np.float64), 1e-4, 1 - 1e-4)))
