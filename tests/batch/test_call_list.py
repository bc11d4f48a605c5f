import json
from pathlib import Path

import openpyxl
import pytest

from churn_service.model.scorer import Scorer


@pytest.mark.parametrize("top", [1, 50, 5000])
def test_the_list_is_the_top_of_the_full_scores_without_known_leavers(score, sample_csv, customers, top):
    everyone = score(sample_csv, "--reasons", 2).rows
    staying = [row for row, customer in zip(everyone, customers, strict=True) if customer["Exited"] == "0"]
    expected = sorted(staying, key=lambda row: -float(row["probability"]))[:top]
    done = score(sample_csv, "--top", top, "--reasons", 2)
    for row, wanted in zip(done.rows, expected, strict=True):
        for name in ("probability", "reason_1_effect", "reason_2_effect"):
            assert float(row.pop(name)) == pytest.approx(float(wanted.pop(name)), abs=1e-6)
        assert row == wanted
    assert f"{2000 - len(staying)} customers who have already left" in done.stderr


def test_leavers_are_known_by_any_spelling(score, saved, customer):
    labels = ["1,0", "1.0", "TRUE", " yes", "0", "No", ""]
    rows = score(saved([customer | {"exited": label} for label in labels]), "--top", 10).rows
    assert [row["row"] for row in rows] == ["5", "6", "7"]


def test_a_list_that_nobody_is_on(score, saved, customer):
    done = score(saved([customer | {"Exited": 1}]), "--top", 10, "--reasons", 1)
    assert done.rows == []
    assert done.stdout.endswith("reason_1_effect\n")


def test_ties_keep_the_order_of_the_input(score, saved, customer):
    rows = score(saved([customer | {"worth": 0}] * 1000), "--top", 400, "--value", "worth").rows
    assert [row["row"] for row in rows] == list(map(str, range(1, 401)))


def test_value_ranks_by_expected_loss(score, saved, customers):
    rows = [c | {"Exited": "", "Worth": f"${float(c['Balance']):,.2f}"} for c in customers]
    rows[0]["Worth"], rows[1]["Worth"] = "", "ask"
    path = saved(rows)
    scored = zip(score(path).rows[2:], rows[2:], strict=True)
    losses = sorted((float(s["probability"]) * float(c["Balance"]) for s, c in scored), reverse=True)
    done = score(path, "--top", 30, "--value", "Worth")
    assert list(done.rows[0])[-2:] == ["Worth", "expected_loss"]
    assert [float(row["expected_loss"]) for row in done.rows] == pytest.approx(losses[:30], rel=1e-5)
    assert "2 customers with no usable --value" in done.stderr


def test_only_the_chosen_are_explained(score, sample_csv, monkeypatch):
    explained, explain = [], Scorer.explain
    monkeypatch.setattr(Scorer, "explain", lambda s, x, k: explained.append(x.shape[1]) or explain(s, x, k))
    score(sample_csv, "--top", 7, "--reasons", 3)
    assert explained == [7]


def test_a_workbook_is_ready_to_hand_over(score, sample_csv):
    score(sample_csv, "--top", 20, "--reasons", 1, "--keep", "Surname", out="calls.xlsx")
    sheet = openpyxl.load_workbook("calls.xlsx").active
    first = {name.value: cell for name, cell in zip(sheet[1], sheet[2], strict=True)}
    assert (sheet.max_row, sheet.freeze_panes) == (21, "A2")
    assert first["probability"].number_format == first["reason_1_effect"].number_format == "0.0%"
    assert sheet.column_dimensions["A"].width > len(first["CustomerId"].value)


def test_leavers_are_never_listed_for_want_of_their_label(score, saved, customers):
    unlabelled = [{k: v for k, v in one.items() if k != "Exited"} for one in customers]
    Path("in").mkdir()
    saved(unlabelled[:100], "in/active.csv")
    saved(customers[100:], "in/closed.csv")
    assert "first file does not" in score("in", "--top", 5, status=1).stderr

    relabelled = saved([one | {"Exited": "Gone" if one["Exited"] == "1" else "Here"} for one in customers])
    assert "labels other than those of training" in score(relabelled, "--top", 5, status=1).stderr

    leavers = [one for one in customers if one["Exited"] == "1"]
    stayers = [bare for bare, one in zip(unlabelled, customers, strict=True) if one["Exited"] == "0"]
    Path("late.jsonl").write_text("\n".join(map(json.dumps, stayers + leavers)))
    listed = {row["CustomerId"] for row in score("late.jsonl", "--top", 50).rows}
    assert len(listed) == 50
    assert not listed & {one["CustomerId"] for one in leavers}
