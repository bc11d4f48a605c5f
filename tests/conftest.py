import csv
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests import mixed
from tests.processes import ROOT, Server, churn

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public churn tables."""
    if not os.environ.get("CHURN_DATA_DIR"):
        pytest.skip("CHURN_DATA_DIR does not name a folder of public tables")
    return Path(os.environ["CHURN_DATA_DIR"]).resolve()


@pytest.fixture(scope="session")
def tool():
    """Find an outside program by any of its names. Without it a test skips, except in CI, where it fails."""

    def find(*names):
        for name in names:
            if path := shutil.which(name) or shutil.which(name, path=ROOT / ".tools" / "bin"):
                return path
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        return give_up(f"{names[0]} is not installed; .ci/tools installs it")

    return find


@pytest.fixture
def customer():
    """A customer of the bundled model."""
    return {
        "CreditScore": 600,
        "Geography": "France",
        "Gender": "Male",
        "Age": 40,
        "Tenure": 3,
        "Balance": 60000,
        "NumOfProducts": 2,
        "HasCrCard": 1,
        "IsActiveMember": 1,
        "EstimatedSalary": 50000,
    }


@pytest.fixture(scope="session")
def sample_csv(tmp_path_factory):
    """2,000 synthetic, labelled customers that fit the bundled model."""
    path = tmp_path_factory.mktemp("sample") / "customers.csv"
    churn("sample", "--rows", 2000, "--out", path)
    return path


@pytest.fixture
def customers(sample_csv):
    """The same customers, as dicts of text."""
    with sample_csv.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="session")
def server():
    """A real server process with the bundled model. Tests that count metrics start their own."""
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def mixed_model(tmp_path_factory):
    """A small trained model with a column of every kind. `tests.mixed` describes its customers."""
    from churn_training import train

    folder = tmp_path_factory.mktemp("mixed")
    with (folder / "customers.csv").open("w", newline="") as file:
        rows = mixed.table(1500)
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    train(folder / "customers.csv", out=folder / "model", hidden=(8, 4), as_of=mixed.AS_OF, quiet=True)
    return folder / "model"


@pytest.fixture(scope="session")
def mixed_server(mixed_model):
    with Server("--model", mixed_model) as running:
        yield running
