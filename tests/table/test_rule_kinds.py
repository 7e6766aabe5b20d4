"""What each kind of rule says of rows, how it is typed, and how it is saved."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from densitas import DensitasError
from densitas.core import storage
from densitas.table.columns import Labels, Number
from densitas.table.events import boxes_of
from densitas.table.inference import infer_schema
from densitas.table.rules.kinds import Bands, DatePart, Linear, Lookup, OnlyIf, Order, Power
from densitas.table.rules.parsing import declared_rules
from densitas.table.rules.values import date_part
from densitas.table.schema import Schema

nan, inf = np.nan, np.inf
SCHEMA = Schema(
    (
        Labels("town", "categorical", ("Ayr", "Bath", "Cork, old")),
        Labels("region", "categorical", ("north", "south")),
        Number("a", "rounded", 0.1),
        Number("b c", "rounded", 0.1),
        Number("total", "rounded", 0.1),
        Labels("flag", "categorical", (False, True)),
        Number("day", "date", 1.0, storage="date"),
    )
)
RULES = (
    Lookup("region", ("town",), ("Ayr", "Bath"), ("north", "south")),
    Linear("total", ("a", "b c"), (1.0, 1.0), rows=5, broken=1),
    Bands("flag", ("a",), (2.5,), (False, True)),
    Order("a", "total", rows=1200),
    OnlyIf("a", "town", ("Ayr", "Cork, old")),
    OnlyIf("b c", "day", low="2020-01-01"),
)


def rows(**columns):
    matrix = np.full((len(next(iter(columns.values()))), len(SCHEMA)), nan, order="F")
    for name, values in columns.items():
        matrix[:, SCHEMA.index(name.replace("_", " "))] = values
    return matrix


def test_lookups_go_by_label_and_not_by_code():
    matrix = rows(town=[0, 1, 2, -1, nan, 0, 0], region=[0, 0, 0, 0, 0, -1, nan])
    assert_array_equal(RULES[0].value(SCHEMA, matrix), [0, 1, nan, nan, nan, 0, 0])
    assert np.flatnonzero(RULES[0].breaks(SCHEMA, matrix)).tolist() == [1]
    fold = SCHEMA.with_column(0, Labels("town", "categorical", ("Bath", "Ayr")))
    fold = fold.with_column(1, Labels("region", "categorical", ("south",)))
    assert_array_equal(RULES[0].value(fold, rows(town=[0, 1])), [0, inf])


def test_formulas_and_bands():
    matrix = rows(a=[1, 2.5, 0, nan, 1], b_c=[2, 0, 0, 0, -1], total=[3, 2.6, 0, 5, nan])
    assert_array_equal(RULES[1].value(SCHEMA, matrix), [3, 2.5, 0, nan, 0])
    assert RULES[1].breaks(SCHEMA, matrix).tolist() == [False, True, False, False, False]
    assert not replace(RULES[1], tolerance=0.1).breaks(SCHEMA, matrix).any()
    assert_array_equal(RULES[2].value(SCHEMA, matrix), [0, 1, 0, nan, 0])
    assert_array_equal(Power("total", ("a", "b c"), (1, -1), 2).value(SCHEMA, matrix), [1, inf, inf, nan, -2])
    assert_array_equal(Linear("flag", ("b c",), (-1,), 1).value(SCHEMA, matrix), [inf, 1, 1, 1, inf])


def test_a_products_slack_covers_every_rounding_of_its_sources():
    a, b = np.random.default_rng(0).uniform(0.3, 9, (2, 5000))
    matrix = rows(a=a.round(1), b_c=b.round(1), total=(a / b**2).round(1))
    rule = Power("total", ("a", "b c"), (1, -2), tolerance=0.05, roundings=(0.05, 0.05))
    assert not rule.breaks(SCHEMA, matrix).any()
    assert_allclose(rule.slack(SCHEMA, rows(a=[4], b_c=[2])), 0.05 + 4.05 / 1.95**2 - 1, atol=1e-6)


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/London", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_parts_of_dates_agree_with_pandas(zone):
    seconds = np.random.default_rng(0).integers(-1e8 / 900, 2e9 / 900, 4000) * 900
    when = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)
    for part in ("year", "quarter", "month", "day", "weekday", "hour"):
        found = date_part(Number("t", "date", time_zone=zone), np.append(seconds / 86_400, nan), part)
        assert_array_equal(
            found, np.append(getattr(when, part.replace("weekday", "day_of_week")) + (part == "weekday"), nan)
        )


def test_orders_and_conditions():
    matrix = rows(
        a=[1, 2, 3, nan, 1], total=[2, 2, 2, 2, nan], town=[0, 1, -1, 1, nan], day=[18_261, 18_262, nan, 0, 0]
    )
    assert RULES[3].breaks(SCHEMA, matrix).tolist() == [False, False, True, False, False]
    assert Order("a", "total", True).breaks(SCHEMA, matrix).tolist() == [False, True, True, False, False]
    assert RULES[4].applies(SCHEMA, matrix).tolist() == [True, False, True, False, True]
    assert RULES[4].breaks(SCHEMA, matrix).tolist() == [False, True, False, False, False]
    assert RULES[5].applies(SCHEMA, matrix).tolist() == [False, True, True, False, False]
    assert boxes_of(SCHEMA, RULES[5].condition).lower[0, -1] == 18_261.5
    fold = SCHEMA.with_column(0, Labels("town", "categorical", ("Bath", "Ayr")))
    assert RULES[4].condition_in(fold) == {"town": ["Ayr"]}


def test_the_schema_carries_and_prints_its_rules():
    schema = replace(SCHEMA, rules=RULES)
    assert "total = a + `b c` (kept by 4 of 5 rows)" in repr(schema)
    assert "a &lt;= total" in schema._repr_html_()
    assert "kept by all 1,200 rows" in schema._repr_html_()
    assert schema.select([4, 2, 0]).rules == (RULES[3], RULES[4])


def test_rules_survive_a_model_file(tmp_path):
    others = DatePart("a", ("day",), "weekday", keys=(1.0,), values=(2.0,)), Power("total", ("a",), (2.0,))
    for rules in (RULES, others):
        storage.write(replace(SCHEMA, rules=rules), tmp_path / "m")
        assert storage.read(tmp_path / "m").rules == rules


@pytest.mark.parametrize(
    "rules",
    [
        [Order("a", "nothing")],
        [Order("a", "town")],
        [Linear("total", ("a",), (1.0, 2.0))],
        [Linear("total", ("a",), (nan,))],
        [Linear("total", ("a",), (1.0,)), Linear("a", ("total",), (1.0,))],
        [Lookup("a", ("town",), ("Ayr",), ("text",))],
        [Bands("flag", ("a",), (2.0, 1.0), (True, False, True))],
        [DatePart("a", ("total",), "year")],
        [OnlyIf("a", "day", low="soon")],
        [OnlyIf("a", "town")],
    ],
    ids=range(10),
)
def test_unsound_rules_do_not_load(rules, tmp_path):
    storage.write(replace(SCHEMA, rules=tuple(rules)), tmp_path / "m")
    with pytest.raises(DensitasError, match="damaged"):
        storage.read(tmp_path / "m")


EMPTY = rows(a=[nan])


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("total>=a", "a <= total"),
        ("b c < a", "`b c` < a"),
        ('total == a + "b c"', "total = a + `b c`"),
        ("a + b c + total = 100", "total = 100 - a - `b c`"),
        ("2 * (a - 1) = total", "total = 2 * a - 2"),
        ("total = (a + flag) / 3", "total = (a + flag) / 3"),
        ("total = a / (b c / 100)**2", "total = 10000 * a / `b c`^2"),
        ("total = sqrt(a) / 4", "total = a^0.5 / 4"),
        ("a = year(day) - 2000", "a = year(day) - 2000"),
        ("a ONLY IF town != Bath", 'a only if town in Ayr, "Cork, old"'),
        ("a only if flag = yes", "a only if flag = True"),
        ("a only if total between 0 and 5", "a only if 0 <= total <= 5"),
        ("a only if 1 <= total < 5", "a only if 1 <= total <= 4.9"),
        ("a only if b c > 0", "a only if `b c` > 0"),
        ("a only if day <= 2020-03-01", "a only if day <= 2020-03-01"),
    ],
)
def test_typed_forms(typed, printed):
    (rule,) = declared_rules([typed], SCHEMA, EMPTY)
    assert (str(rule), rule.declared) == (printed, True)
    assert declared_rules([printed], SCHEMA, EMPTY) == (rule,)


def test_whatever_prints_parses_back():
    rng = np.random.default_rng(0)
    names = ["a b", "x-1", "if", "2", "1e3", "é", "a`b", "year", "a only if b", "'q'", "c0", "a <= b", "-", "f(x)", " "]
    labels = ("a, b", 'say "x"', " pad", "in", "<5", "[x]", "a\\b", "two\nlines", "1 and 2", "it's")
    for _ in range(300):
        a, b, c, d = rng.choice(names, 4, replace=False).tolist()
        schema = Schema((Number(a), Number(b), Number(c), Labels(d, "categorical", labels)))
        x, y, z = rng.choice([1, -1, 1 / 3, -1 / 18, 2.5e-7, 1e22, rng.normal()], 3).tolist()
        some = tuple(labels[i] for i in sorted(rng.choice(10, rng.integers(1, 4), replace=False)))
        for rule in (
            Linear(a, (b, c), (x, y), z),
            Power(a, (b, c), (0.5, -2.0), x),
            Power(a, (b,), (-1.0,), x),
            Order(a, b),
            OnlyIf(a, d, some),
            OnlyIf(a, b, (), *sorted([x, y])),
        ):
            assert declared_rules([str(rule)], schema, np.full((1, 4), nan)) == (replace(rule, declared=True),)


def test_declared_rules_come_sources_first_and_learn_their_values():
    frame = pl.DataFrame(
        {"day": [dt.date(2024, 1, d) for d in (1, 2, 8)], "name": ["Mon", "Tue", "Mon"], "shift": ["A", "B", "A"]}
    )
    schema = infer_schema(frame)
    first, second = declared_rules(["name -> shift", "name = weekday(day)"], schema, schema.encode(frame))
    assert (first.keys, first.values) == ((1, 2), ("Mon", "Tue"))
    assert (second.keys, second.values, second.rows) == (("Mon", "Tue"), ("A", "B"), 3)


def test_a_broken_rule_names_its_rows():
    matrix = rows(a=[1, 5, 1, 7], total=[2, 2, 2, 2])
    with pytest.raises(DensitasError, match=r"rows 2, 4 \(row 2 has a = 5, total = 2\). Correct"):
        declared_rules(["a <= total"], SCHEMA, matrix)
    with pytest.raises(DensitasError, match="rows 21, 41 "):
        declared_rules(["a <= total"], SCHEMA, matrix, np.array([10, 20, 30, 40]))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["a <= totl"], "Did you mean 'total'"),
        (["a only if town = Bth"], "Did you mean 'Bath'"),
        (["a <= 5"], "bounds"),
        (["a <= day"], "date with a number"),
        (["a <= town"], "holds labels"),
        (["a <= a"], "both sides"),
        (["a = a + total"], "both sides"),
        (["a = year(total)"], "needs dates"),
        (["a = log(total)"], "Unknown function"),
        (["a = total * b c + 1"], "Cannot read"),
        (["a = total / 0"], "Cannot read"),
        (["a = total * 9^9^9^9"], "Cannot read"),
        (["a = total.a"], "Cannot read"),
        ([""], "Cannot read"),
        (["a only if total != 3"], "one range"),
        (["town -> region"], "too few"),
        (["a = 2 * total", "total = a / 2"], "cycle"),
        (["a = 2 * total", "a = b c"], "both give 'a'"),
        ([3], "is a text"),
    ],
)
def test_mistakes_are_explained(texts, message):
    with pytest.raises(DensitasError, match=message):
        declared_rules(texts, SCHEMA, EMPTY)
