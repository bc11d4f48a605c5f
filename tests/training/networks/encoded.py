"""Small encoded tables, and the probabilities that an exported network gives for them."""

import numpy as np

from churn_service.model.schema import CategoryColumn, NumberColumn
from churn_service.model.session import Session
from churn_training.networks import export


def number(values, center=np.nanmean):
    low, high, scale = np.nanmin(values), np.nanmax(values), np.nanstd(values) or 1
    column = NumberColumn(name="number", low=low, high=high, center=center(values), scale=scale)
    return np.nan_to_num((values - column.center) / scale, nan=column.blank_code), column


def category(codes, count):
    return codes, CategoryColumn(name="category", categories=[str(code) for code in range(count)])


def table(*encoded):
    values, columns = zip(*encoded, strict=True)
    return np.stack(values, axis=1).astype(np.float32), list(columns)


def draw(log_odds, rng):
    return (rng.logistic(size=len(log_odds)) < log_odds).astype(np.float32)


def exported(fitted, x):
    return Session(export(fitted.network, x), "cpu").network
