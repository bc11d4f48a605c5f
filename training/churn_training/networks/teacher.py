"""The teacher: neural networks, boosted trees and a forest, blended and calibrated out of fold."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit
from tqdm import tqdm

from churn_training.networks.ensemble import Ensemble
from churn_training.networks.rows import Floats, Rows
from churn_training.networks.trees import Boosting, Forest

_USUAL_WEIGHTS = np.array([0.55, 0.35, 0.1])
_PULL = 20  # Towards the usual weights. Out-of-fold scores of a small table are too noisy to decide alone.


class Teacher:
    def __init__(self, rows: Rows, rng: np.random.Generator, device: str, bar: tqdm) -> None:
        ensemble = Ensemble(rows, device, bar, 30)
        self.curve = ensemble.curve
        self._models = ensemble, Boosting(rows, rng, bar, 15), Forest(rows, rng, bar, 10)
        self._weights = blend(_log_odds([model.out_of_fold for model in self._models]), rows.y)

    def predict(self, x: Floats, turn: int) -> Floats:
        """Probabilities from the trees whose turn it is. A student averages over the turns for itself."""
        scores = _log_odds([model.predict(x, turn) for model in self._models])
        return np.asarray(expit(scores @ self._weights[:-1] + self._weights[-1]), np.float32)


def blend(scores: NDArray[np.float64], y: Floats) -> NDArray[np.float64]:
    """A weight for each column of log-odds [rows, models], none negative, and then an intercept."""

    def objective(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        z, away = scores @ weights[:-1] + weights[-1], weights[:-1] - _USUAL_WEIGHTS
        errors = expit(z) - y
        loss = (np.logaddexp(0, z) - y * z).sum() + _PULL * away @ away
        return loss, np.append(errors @ scores + 2 * _PULL * away, errors.sum())

    bounds = [(0, None)] * len(_USUAL_WEIGHTS) + [(None, None)]
    return np.asarray(minimize(objective, np.append(_USUAL_WEIGHTS, 0), jac=True, bounds=bounds).x)


def _log_odds(probabilities: list[Floats]) -> NDArray[np.float64]:
    return np.asarray(logit(np.clip(np.stack(probabilities, axis=1, dtype=np.float64), 1e-4, 1 - 1e-4)))
