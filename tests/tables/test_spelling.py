import csv
import io
from datetime import date

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from churn_service.errors import ChurnError
from tests.tables.reading import read


def table(delimiter=",", **columns):
    content = io.StringIO()
    rows = zip(*columns.values(), strict=True)
    csv.writer(content, delimiter=delimiter).writerows([["id", *columns], *(["x", *row] for row in rows)])
    return content.getvalue()


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1 234,5", 1234.5),
        ("1\N{NARROW NO-BREAK SPACE}234", 1234),
        ("1'234.50", 1234.5),
        ("12,34,567", 1234567),
        ("1.234.567", 1234567),
        ("0,125", 0.125),
        ("$ 12", 12),
        ("-£1.5", -1.5),
        ("€-1,5", -1.5),
        ("R$ 9,90", 9.9),
        ("12.50 USD", 12.5),
        ("($1,200.00)", -1200),
        ("12-", -12),
        ("\N{MINUS SIGN}3", -3),
        ("12.5%", 0.125),
        ("1,5E+03", 1500),
        (" 7 ", 7),
        *((text, "invalid") for text in ("1,2,3", "1 2", "12 kg", "$", "-", "NA", "true", "inf", "1_000")),
    ],
)
def test_numbers(saved, written, value):
    assert read(saved(table(rate=[written])), "rate")["rate"] == [value]


@pytest.mark.parametrize(("delimiter", "written"), [(",", "1,234"), (";", "1,234"), (";", "1.234")])
def test_an_ambiguous_number_needs_the_flag(saved, delimiter, written):
    path = saved(table(delimiter, rate=["5", written]))
    with pytest.raises(ChurnError, match=f"'rate' is ambiguous: '{written}'.*--decimal"):
        read(path, "rate")
    assert read(path, "rate", decimal=written[1])["rate"] == [5, 1.234]
    assert read(path, "rate", decimal=",."[written[1] == ","])["rate"] == [5, 1234]


def test_a_point_in_a_file_with_no_sign_of_decimal_commas_is_a_point(saved):
    assert read(saved(table(rate=["1.234"])), "rate")["rate"] == [1.234]


@pytest.mark.parametrize("delimiter", ",;")
def test_one_mark_holds_for_the_whole_file(saved, small_blocks, delimiter):
    for written in (["83.808"] * 200 + ["0,5"], ["0,5"] + ["83.808"] * 200):
        found = read(saved(table(delimiter, rate=written)), "rate")["rate"]
        assert sorted(found) == [0.5] + [83808] * 200


def test_a_column_that_shows_no_mark_takes_the_others(saved):
    path = saved(table(";", rate=["83.808"], total_spend=["12,5"]))
    assert read(path, "rate", "Total Spend")["rate"] == [83808]


def test_a_number_with_the_other_mark_is_not_misread(saved):
    assert read(saved(table(rate=["1.5", "2.25", "3,5"])), "rate")["rate"] == [1.5, 2.25, "invalid"]


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=20),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €"]),
)
def test_amounts_are_read_back(cents, marks, pattern):
    written = [pattern.format(f"{n / 100:,.2f}".translate(str.maketrans(",.", marks))) for n in cents]
    assert read(pa.table({"rate": written}), "rate")["rate"] == [n / 100 for n in cents]


FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y"),
    *("%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y"),
    *("%Y-%m-%dT23:30:00+05:00", "%Y-%m-%d 00:00:00 UTC", "%m/%d/%Y 1:05 PM", "%d.%m.%Y 23:59:59"),
]


@pytest.mark.parametrize("pattern", FORMATS)
def test_dates(saved, pattern):
    days = [date(2024, 3, 4), date(1999, 12, 31), date(1965, 1, 2)]
    found = read(saved(table(joined=[*(day.strftime(pattern) for day in days), "", "soon"])), "joined")
    assert found["joined"] == [*map(str, days), None, "invalid"]


@given(st.lists(st.dates(date(1900, 1, 1), date(2100, 1, 1)), max_size=20), st.sampled_from(FORMATS[:7]))
def test_dates_are_read_back(days, pattern):
    days = [*days, date(2024, 1, 31)]
    found = read(pa.table({"joined": [day.strftime(pattern) for day in days]}), "joined")
    assert found["joined"] == list(map(str, days))


def test_day_or_month_first_needs_the_flag(saved):
    path = saved(table(joined=["01/01/2024", "03/04/2024"], renewed=["2025-01-02", "2025-01-03"]))
    with pytest.raises(ChurnError, match=r"'joined' is ambiguous: '03/04/2024'.*--date-format"):
        read(path, "joined")
    assert read(path, "joined", date_format="%d/%m/%Y")["joined"][1] == "2024-04-03"
    found = read(path, "joined", "renewed", date_format="%m/%d/%Y")
    assert (found["joined"][1], found["renewed"][1]) == ("2024-03-04", "2025-01-03")


def test_a_given_format_comes_before_iso(saved):
    assert read(saved(table(joined=["2024-03-04"])), "joined", date_format="%Y-%d-%m")["joined"] == [
        "2024-04-03"
    ]


def test_the_date_that_settles_the_order_may_come_last(saved, small_blocks):
    found = read(saved(table(joined=["03/04/2024"] * 300 + ["13/04/2024", "31/02/2024"])), "joined")
    assert found["joined"] == ["2024-04-03"] * 300 + ["2024-04-13", "invalid"]


@pytest.mark.parametrize("pattern", ["DD/MM/YYYY", "%Q", "%d/%m", "%d %d %m %Y"])
def test_a_format_that_gives_no_date_is_refused(saved, pattern):
    with pytest.raises(ChurnError, match="--date-format must"):
        read(saved(table(joined=["03/04/2024"])), "joined", date_format=pattern)


def test_one_slip_does_not_settle_a_convention(saved):
    amounts = [f"{n:,}" for n in range(1100, 9000, 31)]
    for columns in ({"rate": [*amounts, "10,06"]}, {"rate": amounts, "total_spend": ["10,06", *"5" * 254]}):
        with pytest.raises(ChurnError, match="'rate' is ambiguous"):
            read(saved(table(**columns)), *["rate", "Total Spend"][: len(columns)])
    months = [f"{month:02}/01/{year}" for year in (2023, 2024, 2025) for month in range(1, 13)]
    with pytest.raises(ChurnError, match="'joined' is ambiguous"):
        read(saved(table(joined=[*months, "13/01/2025"])), "joined")
