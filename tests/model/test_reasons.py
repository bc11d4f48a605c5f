import csv
import warnings
from datetime import date

import numpy as np
import pytest

from churn_service import Model
from churn_service.model.reasons import Explainer
from churn_service.model.scorer import Scorer
from tests import mixed


@pytest.fixture(scope="module")
def bank(data_dir):
    with (data_dir / "bank.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def reference_of(scorer):
    reference = scorer.metadata.reference
    return scorer.encoder.encode_customers(reference.customers, reference.as_of).x.T.copy()


def test_the_top_reason_agrees_with_exact_shapley_values(bank):
    with warnings.catch_warnings(action="ignore"):  # Its plots use calls that matplotlib is retiring.
        import shap

    scorer = Scorer.load()
    x = scorer.encoder.encode_customers(bank[:500]).x
    exact = shap.ExactExplainer(
        lambda rows: scorer.session.probabilities(rows.T.astype("f")), reference_of(scorer)
    )
    truth = exact(x.T, silent=True)
    reasons = scorer.explain(x, len(x))
    assert np.mean(reasons.column[:, 0] == np.abs(truth.values).argmax(axis=1)) >= 0.9
    assert np.abs(reasons.effect - np.take_along_axis(truth.values, reasons.column, 1)).mean() < 0.005
    assert truth.base_values == pytest.approx(scorer.baseline, abs=1e-5)


def test_the_baseline_is_the_average_customer_and_no_real_one(bank):
    scorer = Scorer.load()
    scores = scorer.score_customers(bank)
    assert scorer.baseline == pytest.approx(scores.probability.mean(), abs=0.02)
    assert not {row.tobytes() for row in reference_of(scorer)} & {row.tobytes() for row in scores.x.T}


def test_effects_sum_to_the_gap_from_the_baseline_and_ignore_the_batch(mixed_model):
    model = Model.load(mixed_model)
    customers = [*mixed.table(300, seed=1), mixed.CUSTOMER | {"region": "Mars", "seats": 1e6, "trial": None}]
    answers = model.predict(customers, reasons=99, as_of=mixed.AS_OF)
    for customer, answer in zip(customers, answers, strict=True):
        effects = [reason["effect"] for reason in answer["reasons"]]
        assert sum(effects) == pytest.approx(answer["probability"] - model.baseline, abs=1e-4)
        assert effects == sorted(effects, key=abs, reverse=True)
        assert {r["feature"]: r["value"] for r in answer["reasons"]} == {
            k: customer[k] for k in mixed.CUSTOMER
        }
    (alone,) = model.predict(customers[-1:], reasons=2, as_of=mixed.AS_OF)
    assert alone["reasons"] == [pytest.approx(reason, abs=1e-6) for reason in answers[-1]["reasons"][:2]]


def test_a_customer_with_an_error_gets_no_reasons(customer):
    good, bad = Model.load().predict([customer, customer | {"Age": "old"}], reasons=3)
    assert (len(good["reasons"]), "reasons" in bad) == (3, False)


def test_a_column_that_the_network_ignores_gets_no_effect(mixed_model):
    scorer = Scorer.load(mixed_model)
    parts = scorer.session.parts
    scorer.session.parts = lambda x: parts(x) * np.array([0, 1, 1, 1, 1, 1], "f")[:, None, None]
    x = scorer.encoder.encode_customers(mixed.table(50), date.fromisoformat(mixed.AS_OF)).x.T.copy()
    largest = np.abs(Explainer(scorer.session, reference_of(scorer))(x)).max(axis=0)
    assert largest[0] < 1e-7
    assert largest[1:].min() > 1e-4
