"""Run by `make test-wheel`: the committed source, installed as a user would, away from the checkout."""

import subprocess
import sys

import pytest

from tests.processes import ROOT, Server, environment, free_port

pytestmark = pytest.mark.wheel


def test_the_wheel_serves_and_scores_with_the_bundled_model(tmp_path, customer):
    def run(*command, check=True):
        return subprocess.run(
            command, cwd=tmp_path, env=environment(), check=check, stderr=subprocess.PIPE, text=True
        )

    python, churn = tmp_path / "venv/bin/python", tmp_path / "venv/bin/churn"
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"git+{ROOT.as_uri()}")
    run(sys.executable, "-m", "venv", "venv")
    run(python, "-m", "pip", "install", "--quiet", "-c", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    assert run(python, "-c", "import torch", check=False).returncode == 1

    run(churn, "sample", "--rows", "200", "--out", "customers.xlsx")
    run(churn, "score", "customers.xlsx", "--out", "scores.csv", "--reasons", "2")
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 201
    run(churn, "evaluate", "customers.xlsx")
    assert "[train]" in run(churn, "train", "customers.xlsx", "--out", "model", check=False).stderr
    port = free_port()
    with Server(port=port, command=[churn, "serve", "--port", port], cwd=tmp_path) as server:
        assert server.post("/v1/predict", json=customer).json()["churn"] is False
        assert server.get("/page/page.js").status_code == 200
