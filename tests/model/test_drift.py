import math
from datetime import date

import numpy as np
import pytest

from churn_service.model.drift import Tally, bin_labels, stability_index
from churn_service.model.scorer import Scorer
from tests import mixed


@pytest.fixture(scope="module")
def scorer(mixed_model):
    return Scorer.load(mixed_model)


def tally_of(scorer, *batches):
    tally = Tally(scorer.metadata.columns)
    tally.add(*(scorer.score_customers(batch, as_of=date.fromisoformat(mixed.AS_OF)) for batch in batches))
    return tally


def test_bins_agree_with_counting_the_raw_values(scorer):
    customers = mixed.table(500, seed=2)
    tally = tally_of(scorer, customers)
    for column, bins in zip(tally.columns, tally.bins, strict=True):
        values = [customer[column.name] for customer in customers]
        if column.kind == "category":
            assert bins.tolist() == [values.count(label) for label in bin_labels(column)]
        elif column.kind != "date":
            places = np.searchsorted(column.edges, [value for value in values if value is not None])
            assert bins.tolist() == [values.count(None), *np.bincount(places, minlength=len(bins) - 1)]


def test_failed_customers_stay_out_of_the_bins_and_tallies_add_up(scorer):
    changes = [{}, {"seats": 999, "region": "Mars"}, {"seats": None}, {"seats": "abc", "region": "Mars"}]
    customers = [mixed.CUSTOMER | change for change in changes]
    summed = tally_of(scorer, customers[:2])
    summed += tally_of(scorer, customers[2:])
    for tally in (summed, tally_of(scorer, customers[:1], customers[1:])):
        assert (tally.scored, tally.warned, tally.failed) == (3, 2, 1)
        assert {bins.sum() for bins in [*tally.bins, tally.score_bins]} == {3}
        assert tally.unusual(0) == {"missing": 1, "out_of_range": 1}
        assert tally.unusual(2) == {"missing": 0, "unseen": 1}


def test_the_stability_index():
    assert stability_index([30, 70, 0], [0.3, 0.7, 0]) == pytest.approx(0)
    assert stability_index([80, 20], [0.5, 0.5]) == pytest.approx(0.3 * math.log(1.6) - 0.3 * math.log(0.4))
