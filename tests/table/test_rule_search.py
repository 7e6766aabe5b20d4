"""The search, on simulated tables whose rules are known by construction."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import shared

from densitas.io.frames import Table
from densitas.table.inference import schema_and_matrix
from densitas.table.rules.kinds import Derived, OnlyIf
from densitas.table.rules.parsing import declared_rules
from densitas.table.rules.search import find_rules
from densitas.table.rules.validity import fault_of


def coded(table):
    table = Table.of(pd.DataFrame(table) if isinstance(table, dict) else table, verbatim=False)
    return schema_and_matrix(table, None, len(table))


def found(table, **options):
    """The rules by their text. Each must be fit to save, and parse back unless rows break it."""
    schema, matrix = coded(table)
    rules = find_rules(schema, matrix, **options)
    assert not fault_of(schema, rules)
    for rule in rules:
        assert rule.breaks(schema, matrix).sum() == rule.broken
        if not rule.broken:
            (again,) = declared_rules([str(rule)], schema, matrix)
            assert (type(again), str(again), again.rows) == (type(rule), str(rule), rule.rows)
    return {str(rule): rule for rule in rules}


def days(offsets):
    return pd.Timestamp("2021-01-01") + pd.to_timedelta(offsets, unit="D")


def towns(rng, n):
    town = rng.integers(0, 60, n)
    table = {"town": [f"t{i}" for i in town], "region": [f"r{i % 12}" for i in town]}
    return table | {"country": [f"c{i % 3}" for i in town]}, ["town -> region", "region -> country"]


def prices(rng, n):
    item, quantity = rng.integers(0, 40, n), rng.geometric(0.3, n)
    price = rng.lognormal(3, 0.8, 40).round(2)[item]
    table = {"cost": (price * quantity).round(2), "price": price, "item": [f"i{i}" for i in item], "quantity": quantity}
    return table, ["cost = price * quantity", "item -> price"]


def one_hot(rng, n):
    level = rng.choice(6, n, p=[0.4, 0.25, 0.15, 0.1, 0.07, 0.03])
    return {f"is_{i}": (level == i) * 1 for i in range(6)}, ["is_0 = 1 - is_1 - is_2 - is_3 - is_4 - is_5"]


def conversion(rng, n):
    mg = rng.lognormal(4.6, 0.25, n).round()
    return {"mmol": (mg / 18).round(2), "mg": mg}, ["mmol = mg / 18"]


def temperatures(rng, n):
    celsius = rng.normal(12, 9, n).round(1)
    return {"f": (1.8 * celsius + 32).round(1), "c": celsius}, ["f = 1.8 * c + 32"]


def mean(rng, n):
    items = np.clip((rng.normal(3, 0.8, (n, 1)) + rng.normal(0, 0.8, (n, 3))).round(), 1, 5)
    table = {"score": items.mean(1).round(2)} | {f"q{i}": items[:, i] for i in range(3)}
    return table, ["score = (q0 + q1 + q2) / 3"]


def total(rng, n):
    a, b, c = rng.lognormal([[3], [2], [0]], 1, (3, n)).round(2)
    return {"a": a, "total": (a + b + c).round(2), "b": b, "c": c}, ["total = a + b + c"]


def shares(rng, n):
    a, b, c = (100 * rng.dirichlet([6, 2, 1], n)).round(1).T
    return {"a": a, "b": b, "c": c}, ["a = 100 - b - c"]


def bmi(rng, n):
    height = rng.normal(170, 10, n).round()
    weight = (rng.lognormal(3.25, 0.18, n) * (height / 100) ** 2).round(1)
    table = {"height": height, "weight": weight, "bmi": (weight / (height / 100) ** 2).round(1)}
    return table, ["bmi = 10000 * weight / height^2"]


def bmi_before_rounding(rng, n):
    height = rng.normal(1.7, 0.1, n)
    weight = rng.lognormal(3.25, 0.18, n) * height**2
    table = {"height": height.round(3), "weight": weight.round(1), "bmi": (weight / height**2).round(1)}
    return table, ["bmi = weight / height^2"]


def nights(rng, n):
    start, stay = rng.integers(0, 1000, n), rng.geometric(0.25, n) - 1
    return {"start": days(start), "end": days(start + stay), "nights": stay}, ["end = start + nights"]


def stays(rng, n):
    start = rng.integers(0, 1000, n)
    middle = start + rng.geometric(0.25, n) - 1
    table = {"a": days(start), "b": days(middle), "c": days(middle + rng.geometric(0.25, n) - 1)}
    return table, ["a <= b", "b <= c"]


def clicks(rng, n):
    views = rng.geometric(0.05, n)
    return {"views": views, "clicks": rng.binomial(views, rng.random(n))}, ["clicks <= views"]


def age_bands(rng, n):
    age = rng.uniform(0, 90, n).round(1)
    return {"band": np.array(["child", "adult", "old"])[np.digitize(age, [18, 65])], "age": age}, ["band = bands(age)"]


def calendar(rng, n):
    when = pd.Timestamp("2020-01-01", tz="America/New_York") + pd.to_timedelta(rng.integers(0, 2e6, n), unit="min")
    table = {"when": when, "year": when.year, "hour": when.hour, "name": when.day_name()}
    return table, ["year = year(when)", "hour = hour(when)", "weekday(when) -> name"]


CASES = [towns, prices, one_hot, conversion, temperatures, mean, total, shares, bmi, bmi_before_rounding]
CASES += [nights, stays, clicks, age_bands, calendar]


def beside_noise(table, rng, n):
    common = rng.normal(size=n)
    return pd.DataFrame(table | {f"x{j}": (1000 + common + rng.normal(0, 0.4, n)).round(2) for j in range(5)})


def texts(rules):
    """Without the orders that a product's factors happen to keep."""
    is_product = any("*" in text or "^" in text for text in rules)
    return {text for text in rules if not (is_product and "<" in text)}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("holes", [0, 0.1])
def test_finds_just_the_rules_of_a_table(case, holes, seed=0):
    rng = np.random.default_rng(seed)
    table, expected = case(rng, 2000)
    table = beside_noise(table, rng, 2000)
    rules = found(table.mask(rng.random(table.shape) < holes))
    assert texts(rules) == set(expected)
    assert not any(rule.broken for rule in rules.values())


@pytest.mark.parametrize("case", CASES)
def test_finds_them_despite_slips(case, seed=1):
    rng = np.random.default_rng(seed)
    table, expected = case(rng, 3000)
    table = beside_noise(table, rng, 3000)
    first = "country" if case is towns else table.columns[0]
    table.loc[:44, first] = table[first].to_numpy()[-45:]
    rules = found(table)
    assert set(rules) >= set(expected)
    assert 0 < max(rules[text].broken for text in expected) <= 45


@pytest.mark.parametrize(("case", "n"), [(towns, 300), (total, 30), (bmi, 60), (stays, 1000), (calendar, 150)])
def test_few_rows_can_be_enough(case, n):
    table, expected = case(np.random.default_rng(2), n)
    assert set(found(table)) >= set(expected)


def test_values_far_out_do_not_hide_a_sum():
    table, expected = total(np.random.default_rng(0), 2000)
    table["a"][:20] *= 1000
    assert found(table)[expected[0]].broken == 20


def test_long_sums_and_rare_terms():
    rng = np.random.default_rng(0)
    level, parts = rng.integers(0, 25, 3000), rng.lognormal(3, 1, (2, 3000)).round(2)
    fee = np.where(rng.random(3000) < 0.005, rng.integers(5, 40, 3000), 0)
    table = {f"is_{i}": (level == i) * 1 for i in range(25)}
    rules = found(table | {"a": parts[0], "b": parts[1], "fee": fee, "paid": (parts.sum(0) + fee).round(2)})
    assert sorted(len(rule.sources) for rule in rules.values()) == [3, 24]
    assert rules["paid = a + b + fee"].broken == 0


def test_the_column_to_derive():
    rng = np.random.default_rng(0)
    table, _ = total(rng, 500)
    assert [rule.column for rule in found(table, spared=["total"]).values() if isinstance(rule, Derived)] == ["a"]
    loan = rng.choice([1000, 2000, 5000, 7500, 10_000, 12_000, 15_000, 20_000, 25_000, 30_000], 500)
    paid = (loan * rng.random(500)).round(2)
    heaped = found({"loan": loan, "paid": paid, "owed": (loan - paid).round(2)})
    assert [rule.column for rule in heaped.values() if isinstance(rule, Derived)] in (["paid"], ["owed"])


def test_declared_rules_stand_and_are_not_found_again():
    table, _ = total(np.random.default_rng(0), 500)
    schema, matrix = coded(table)
    declared = declared_rules(["c = total - a - b"], schema, matrix)
    assert find_rules(schema, matrix, declared) == declared


def test_columns_that_do_not_apply():
    rng = np.random.default_rng(0)
    age = rng.integers(0, 80, 2000)
    smoker = np.where(age >= 18, rng.choice(["yes", "no"], 2000), None)
    cigarettes = np.where((smoker == "yes") & (rng.random(2000) < 0.9), rng.poisson(12, 2000), np.nan)
    wage = np.where((age >= 16) & (age <= 65), rng.normal(30, 5, 2000), np.nan)
    table = {"age": age, "adult": np.where(age >= 21, "y", "n"), "smoker": smoker, "cigs": cigarettes, "wage": wage}
    conditions = {text: rule.condition for text, rule in found(table).items() if isinstance(rule, OnlyIf)}
    assert conditions == {
        "smoker only if age >= 18": {"age": (18, None)},
        "cigs only if smoker = yes": {"smoker": ["yes"]},
        "cigs only if age >= 18": {"age": (18, None)},
        "wage only if 16 <= age <= 65": {"age": (16, 65)},
    }


def test_a_few_values_where_they_do_not_apply():
    rng = np.random.default_rng(0)
    closed, opened = rng.random(2000) < 0.4, rng.integers(0, 900, 2000)
    has_date = closed | (np.arange(2000) < 30)
    table = {"status": np.where(closed, "closed", "open"), "opened": days(opened)}
    table["shut"] = days(np.where(has_date, opened + rng.integers(30, 400, 2000), np.nan))
    table["note"] = np.where(opened >= 400, rng.normal(size=2000), np.nan)
    rules = found(table)
    assert rules["shut only if status = closed"].broken == (has_date & ~closed).sum()
    assert {"opened <= shut", f"note only if opened >= {days(opened[opened >= 400].min()).date()}"} < set(rules)


@pytest.mark.parametrize("n", [30, 300, 5000])
def test_strong_dependence_is_no_rule(n):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=n) + rng.normal(0, 0.25, (7, n))
        cluster = rng.integers(0, 2, n)
        table = {
            "low": z[0],
            "high": z[1] + 1.3,
            "skewed": np.exp(z[2]).round(2),
            "small": rng.random(n) - 20,
            "flag": np.where(z[3] > 0, "y", "n"),
            "level": np.clip(z[4].round(), -2, 2),
            "fading": np.where(rng.random(n) < expit(2 * z[5]), z[6], np.nan),
            "cluster": np.where(cluster, "a", "b"),
            "apart": 100 + 12 * cluster + rng.normal(size=n),
        }
        assert found(table) == {}


def test_a_lookup_does_not_memorise_individuals():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"income": rng.lognormal(10, 1, 400).round(2), "illness": rng.choice([*"abcd"], 400)})
    assert found(pd.concat([people, people])) == {}


def test_many_labels_and_many_columns():
    rng = np.random.default_rng(0)
    town = rng.integers(0, 40_000, 160_000)
    assert [*found({"town": np.char.add("t", town.astype(str)), "region": town % 7})] == ["town -> region"]
    wide = rng.normal(size=(300, 500)).round(2)
    wide[:, 7] = wide[:, 100] + wide[:, 450]
    assert [*found({f"x{j}": wide[:, j].round(2) for j in range(500)})] == ["x7 = x100 + x450"]


def test_awkward_tables():
    rng = np.random.default_rng(0)
    half = np.arange(60) < 30
    table = {"same": np.ones(60), "a": np.where(half, rng.normal(size=60), np.nan), "huge": rng.normal(size=60) * 1e140}
    table |= {"b": np.where(half, np.nan, rng.normal(size=60)), "once": np.where(np.arange(60) == 3, 2.0, np.nan)}
    assert found(table | {"day": [dt.date(2020, 1, 1)] * 60}) == {}
    assert found({"a": [1.0, 2.0], "b": [2.0, 4.0]}) == found({"a": [*"ab"] * 20, "b": [*"aabb"] * 10}) == {}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("adult.parquet", ["education -> education_num"]),
        ("bikeshare.csv", ["cnt = casual + registered", "mnth = month(dteday)", "dteday -> season"]),
        ("hotel.csv", ["booked <= arrive", "arrive < depart"]),
        ("loans.parquet", ["sub_grade -> grade", "balance <= loan_amount", "open_credit_lines <= total_credit_lines"]),
        ("nhanes.csv", ["bmi = 10000 * weight / height^2", "marital only if age >= 20"]),
    ],
)
def test_public_tables(name, expected):
    assert set(found(shared(f"data/tables/{name}"))) >= set(expected)
