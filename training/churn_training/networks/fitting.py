"""The way in: choose the method, and keep its randomness and threads to itself."""

from collections.abc import Sequence

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from churn_service.model.schema import Column
from churn_training.networks.best import fit_best
from churn_training.networks.plain import fit_plain
from churn_training.networks.recipe import Fitted, Recipe
from churn_training.networks.rows import Floats, Indices, divide

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"


def fit(
    x: Floats,
    y: Floats,
    columns: Sequence[Column],
    recipe: Recipe,
    *,
    groups: Indices | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Fitted:
    """Fit encoded customers [rows, columns] to 0/1 labels. Rows of one group are never split up."""
    rng = np.random.default_rng(recipe.seed)
    rows = divide(np.ascontiguousarray(x, np.float32), np.array(y, np.float32), columns, groups, rng)
    threads = torch.get_num_threads()
    # The steps are too small to gain from threads, and one thread makes the model independent of the cores.
    torch.set_num_threads(1)
    try:
        with (
            threadpool_limits(1),
            torch.random.fork_rng(devices=[] if device == "cpu" else None),
            tqdm(desc="Training", bar_format=_BAR, leave=False, disable=None if progress else True) as bar,
        ):
            torch.manual_seed(recipe.seed)
            if recipe.plain:
                return fit_plain(rows, recipe, device, bar)
            return fit_best(rows, recipe.restarts, rng, device, bar)
    finally:
        torch.set_num_threads(threads)
