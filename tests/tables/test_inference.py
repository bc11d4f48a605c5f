import math
from datetime import date

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from churn_service.errors import ChurnError
from churn_service.tables import ReadOptions, read_table
from tests.tables.test_spelling import table

MANY = list(map(str, range(100)))


@pytest.mark.parametrize(
    ("written", "kind", "first"),
    [
        (["1", "2.5", " "], "double", [1, 2.5, None]),
        (["$1,200.50", "3"], "double", [1200.5, 3]),
        (["TRUE", "false", ""], "bool", [True, False, None]),
        (["Yes", "No"], "string", ["Yes", "No"]),
        (["NA", "None", " "], "string", ["NA", "None", None]),
        (["", ""], "string", [None, None]),
        (["007", "7"], "string", ["007", "7"]),
        (["1234567890123456", "7"], "string", ["1234567890123456", "7"]),
        (["4+", *["1", "2", "3"] * 20], "string", ["4+"]),
        (["03/04/2024", "13/04/2024", "n/a"], "date32[day]", [date(2024, 4, 3), date(2024, 4, 13), None]),
        (["20240304", "19991231"], "date32[day]", [date(2024, 3, 4)]),
        (["20240304", "15634602"], "double", [20240304]),
        (["1.2.3", "1.10.0"], "string", ["1.2.3"]),
    ],
)
def test_a_column_is_settled(saved, written, kind, first):
    column = read_table(saved(table(x=written)))["x"]
    assert (str(column.type), column.to_pylist()[: len(first)]) == (kind, first)


@pytest.mark.parametrize("written", [["NA", "?", "-", "n/a", "1"], ["pending", *MANY]])
def test_stray_words_do_not_make_numbers_a_category(saved, written):
    values = read_table(saved(table(x=written)))["x"].to_pylist()
    assert [math.isnan(value) for value in values] == [not cell.isdigit() for cell in written]


def test_the_last_row_counts_as_much_as_the_first(saved, small_blocks):
    rows = 5001
    found = read_table(
        saved(table(";", a=["1.234"] * rows + ["0,5"], b=["7"] * rows + ["007"], c=["true"] * rows + ["?"]))
    )
    assert found.slice(0, 1).to_pylist() == [{"id": "x", "a": 1234, "b": "7", "c": "true"}]


def test_an_ambiguous_column_is_settled_by_a_flag_or_left_as_text(saved):
    path = saved(table(Joined=["03/04/2024"]))
    with pytest.raises(ChurnError, match="--date-format"):
        read_table(path)
    assert read_table(path, ReadOptions(date_format="%m/%d/%Y"))["Joined"].to_pylist() == [date(2024, 3, 4)]
    assert read_table(path, text=["joined", "other"])["Joined"].to_pylist() == ["03/04/2024"]


def test_the_index_that_pandas_writes_is_not_a_column(saved):
    assert read_table(saved(",a,b\n0,1,2\n")).to_pylist() == [{"a": 1, "b": 2}]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(make):
    columns = {"n": [1, None], "flag": [True, None], "day": [date(2024, 3, 4), None], "region": ["NA", None]}
    found = read_table(make(columns | {"id": [2**60 + 1, 2], "label": [1.0, 0.0]}), text=["label"])
    assert found.to_pydict() == columns | {"id": [str(2**60 + 1), "2"], "label": ["1", "0"]}
    assert list(map(str, found.schema.types[:4])) == ["double", "bool", "date32[day]", "string"]


def test_pandas_columns_of_mixed_types_and_categories():
    frame = pd.DataFrame({"a": [1, "2.5", None], "b": ["x", 3, math.nan], "c": pd.Categorical([1, 2, 1])})
    assert read_table(frame).to_pydict() == {"a": [1, 2.5, None], "b": ["x", "3", None], "c": [1, 2, 1]}


@pytest.mark.parametrize(
    ("name", "shape", "column", "kind", "blanks"),
    [
        ("telco.csv", (7043, 21), "TotalCharges", "double", 11),
        ("bank_lowercase_semicolon.csv", (10000, 12), "balance", "double", 0),
        ("credit_card_latin1.csv", (10127, 21), "Educação", "string", 0),
        ("energy_dates.csv", (14606, 26), "date_end", "date32[day]", 0),
        ("saas_subscriptions.csv", (5000, 14), "start_date", "date32[day]", 0),
        ("telco_extended.xlsx", (7043, 33), "Total Charges", "double", 11),
    ],
)
def test_public_tables(data_dir, name, shape, column, kind, blanks):
    found = read_table(data_dir / name)
    assert (found.shape, str(found[column].type), found[column].null_count) == (shape, kind, blanks)
