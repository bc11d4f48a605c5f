"""The tree teachers. They err in other places than the networks do, so a blend beats either."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor
from tqdm import tqdm

from churn_service.model.schema import CategoryColumn
from churn_training.networks.rows import Floats, Rows

_TREES = 160
_ROWS_A_TREE = 30_000


class Boosting:
    """One boosted model for each fold, stopped by the fold that it leaves out."""

    def __init__(self, rows: Rows, rng: np.random.Generator, bar: tqdm, share: float) -> None:
        self._models = []
        self.out_of_fold = np.full(len(rows.y), rows.y.mean())
        folds = int(rows.folds.max()) + 1
        for fold in range(folds):
            held = rows.folds == fold
            model = HistGradientBoostingClassifier(
                learning_rate=0.08,
                max_iter=500,
                max_leaf_nodes=int(np.clip(len(held) ** 0.5 / 7, 6, 48)),
                min_samples_leaf=10,
                max_features=0.3,
                l2_regularization=3,
                categorical_features=[isinstance(column, CategoryColumn) for column in rows.columns],
                early_stopping=True,
                n_iter_no_change=20,
                random_state=rng.integers(2**32),
            )
            self._models.append(
                model.fit(rows.x[~held], rows.y[~held], X_val=rows.x[held], y_val=rows.y[held])
            )
            self.out_of_fold[held] = model.predict_proba(rows.x[held])[:, 1]
            bar.update(share / folds)

    def predict(self, x: Floats, turn: int) -> Floats:
        return np.asarray(self._models[turn % len(self._models)].predict_proba(x)[:, 1])


class Forest:
    """A random forest that draws whole groups, so that no row's copy can flatter its out-of-bag score."""

    def __init__(self, rows: Rows, rng: np.random.Generator, bar: tqdm, share: float) -> None:
        self._trees = []
        total, votes = np.full(len(rows.y), rows.y.mean()), np.ones(len(rows.y))
        for _ in range(_TREES):
            draws = rng.poisson(min(1, _ROWS_A_TREE / len(rows.y)), rows.groups.max() + 1)[rows.groups]
            used = draws > 0
            tree = DecisionTreeRegressor(
                min_samples_leaf=3, max_features=0.3, random_state=rng.integers(2**32)
            )
            self._trees.append(tree.fit(rows.x[used], rows.y[used], draws[used]))
            total[~used] += tree.predict(rows.x[~used], check_input=False)
            votes += ~used
            bar.update(share / _TREES)
        self.out_of_fold = total / votes

    def predict(self, x: Floats, turn: int) -> Floats:
        return np.mean([tree.predict(x, check_input=False) for tree in self._trees[turn % 4 :: 4]], axis=0)
