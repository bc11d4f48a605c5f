from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from churn_service import Model
from tests.training.generated import blanked, days, members

RNG = np.random.default_rng(0)
BASE = members(1500)
CHANCE, NOISE = RNG.random(1500), RNG.normal(size=1500)
TABLES = {
    "ordinary": BASE,
    "rare churn": members(1500, rate=0.02),
    "one column": {name: BASE[name] for name in ("visits", "churned")},
    "only categories": {name: BASE[name] for name in ("plan", "has_locker", "churned")},
    "nearly separable": BASE | {"a": NOISE, "b": NOISE + CHANCE / 5, "churned": (CHANCE > 0.8) * 1},
    "blanks, rare values and dates": BASE
    | {
        "fee": blanked(BASE["fee"], CHANCE < 0.97),
        "plan": blanked(np.where(CHANCE < 0.2, np.arange(1500).astype(str), BASE["plan"]), CHANCE > 0.5),
        "ends": blanked(days(np.where(NOISE > 1, 2_913_000, CHANCE * 900)), NOISE < -1),
    },
}


@pytest.mark.parametrize("case", TABLES)
def test_the_reference_stands_for_the_training_rows(trained, case):
    table = pa.table(TABLES[case])
    result = trained(table, test_size=0, as_of="2026-03-01")
    reference = result.metadata.reference
    scores = [row["probability"] for row in result.model.predict(table, as_of="2026-03-01")]
    assert result.model.baseline == pytest.approx(np.mean([p for p in scores if p is not None]), abs=0.01)

    replayed = Model.load(result.out, strict=True).predict(reference.customers, as_of=reference.as_of)
    assert [row["probability"] for row in replayed] == pytest.approx(reference.probabilities, abs=1e-6)
    assert len(reference.customers) == 16
    assert None not in reference.customers[0].values()

    real = Counter(tuple(row.values()) for row in table.drop_columns("churned").to_pylist())
    assert not any(0 < real[tuple(customer.values())] < 10 for customer in reference.customers)


def test_each_column_keeps_its_distribution(trained):
    customers = pa.Table.from_pylist(trained(BASE).metadata.reference.customers).to_pydict()
    assert Counter(customers["plan"]) == {"Monthly": 8, "Annual": 5, "Student": 3}
    assert np.mean(customers["fee"]) == pytest.approx(50, abs=1.5)
    assert np.std(customers["fee"]) == pytest.approx(12, abs=1.5)
