import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.processes import Server, free_port


@pytest.fixture
def gateway(tool):
    port = free_port()
    program = tool("prometheus-pushgateway", "pushgateway")
    command = [program, f"--web.listen-address=127.0.0.1:{port}", "--persistence.file="]
    with Server(port=port, command=command, ready="/-/ready") as running:
        yield running


def pushed(gateway, job):
    samples = (
        s for family in text_string_to_metric_families(gateway.get("/metrics").text) for s in family.samples
    )
    return {
        (s.name.removeprefix("churn_batch_"), s.labels.get("outcome") or s.labels.get("column")): s.value
        for s in samples
        if s.name.startswith("churn_batch_") and s.labels["job"] == job
    }


def test_a_failed_run_keeps_the_time_of_the_last_success(score, saved, customers, gateway):
    customers[0]["Age"] = "abc"
    path, started = saved([customer | {"Tenure": 1} for customer in customers]), time.time()
    rows = score(path, "--pushgateway", gateway.url).rows
    good = pushed(gateway, "churn-batch")
    assert started < good["last_success_timestamp_seconds", None] < time.time()
    assert 0 < good["duration_seconds", None] < time.time() - started
    assert good["last_run_success", None] == 1
    assert (good["rows", "scored"], good["rows", "failed"]) == (1999, 1)
    assert good["rows", "flagged"] == sum(row["churn"] == "true" for row in rows)
    assert good["feature_psi", "Gender"] < 0.1 < 1 < good["feature_psi", "Tenure"]
    assert good["score_psi", None] > 0

    for mistake, scored in ((["--max-errors", 0], 1999), (["--model", "nowhere"], 0)):
        score(path, *mistake, status=1, env={"CHURN_PUSHGATEWAY": gateway.url})
        bad = pushed(gateway, "churn-batch")
        assert (bad["last_run_success", None], bad["rows", "scored"]) == (0, scored)
        assert bad["last_success_timestamp_seconds", None] == good["last_success_timestamp_seconds", None]

    score(path, "--pushgateway", gateway.url, "--job-name", "weekly")
    assert pushed(gateway, "weekly")["last_run_success", None] == 1


def test_a_gateway_that_is_down_does_not_cost_the_scores(score, sample_csv, gateway):
    gateway.process.terminate()
    gateway.process.wait()
    done = score(sample_csv, "--pushgateway", gateway.url)
    assert len(done.rows) == 2000
    assert "did not reach the Pushgateway" in done.stderr
