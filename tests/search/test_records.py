"""Identifiers reach no model, and rows of one record stay together. All data are simulated."""

import uuid
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import KFold

import densitas
from densitas import infer_schema
from densitas.selection.fit.inputs import prepare

FORMS = {
    "e-mail": lambda i: f"ann.lee{i}@example.org",
    "phone": lambda i: f"(415) 555-{100 + i:04}",
    "dotted phone": lambda i: f"415.555.{100 + i:04}",
    "international": lambda i: f"+44 7700 900{i:03}",
    "national": lambda i: f"07700 900{i:03}",
    "social security": lambda i: f"900-12-{1000 + i}",
    "network": lambda i: f"192.0.2.{i}",
    "card": lambda i: f"4000 0000 0000 {1000 + i}",
    "bank": lambda i: f"DE00 1234 5678 9012 {1000 + i} 00",
    "uuid": lambda i: str(uuid.uuid5(uuid.NAMESPACE_OID, str(i))),
    "street": lambda i: f"{i + 1} Example Hill Road",
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(table, **options):
    return densitas.fit(table, effort="quick", random_state=0, **options)


def inputs_of(table, **options):
    return prepare(table, None, None, options.get("groups"), options.get("weights"), 0, False, options.get("cv"))


def saved_text(model, tmp_path):
    model.save(tmp_path / "model.densitas")
    with zipfile.ZipFile(tmp_path / "model.densitas") as archive:
        return archive.read("model.json").decode()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("container", ["file", "category"])
def test_an_identifier_that_recurs_reaches_neither_file_nor_sample(rng, tmp_path, form, container):
    who = rng.integers(60, size=400)
    table = pd.DataFrame({"c": pd.Categorical(list(map(FORMS[form], who))), "pay": rng.normal(size=60)[who] + who % 2})
    table["spent"] = rng.gamma(2, size=400)
    table.to_csv(tmp_path / "table.csv", index=False)
    data = tmp_path / "table.csv" if container == "file" else table
    model = fit(data, candidates=["independent"])
    text, drawn = saved_text(model, tmp_path), set(model.sample(400, 0)["c"])
    assert not any(value in text for value in table["c"])
    assert len(drawn - set(table["c"])) == 400
    assert np.array_equal(inputs_of(data).groups, pd.factorize(who)[0])


def test_names_tell_people_from_things(rng):
    who = rng.integers(60, size=400)
    words = np.array([f"word{i}" for i in range(60)])[who]
    people = {"customerID": who, "last_name": words, "Phone Number": 4_155_550_100 + who, "patient_no": words}
    people |= {"client": [f"C{i:03}" for i in who]}
    people["Name"] = [f"Ann {'ABCDEFGH'[i // 8]}{'aeiouyrl'[i % 8]}ton" for i in who]
    things = {"product_name": words, "store_id": who, "phone": who % 2, "phone_brand": words, "customer_age": who}
    assert set(infer_schema(people | things).set_aside) == set(people)
    assert "customerID" in infer_schema(people | things, {"customerID": "categorical"}).names


def test_dates_and_grouped_digits_are_no_identifiers(rng, tmp_path):
    days, numbers = pd.date_range("2020-01-01", periods=200), rng.integers(10**9, 10**10, 200)
    table = {"a": days.strftime("%d.%m.%Y"), "b": days.strftime("%Y-%m-%d"), "c": [f"{x:,}" for x in numbers]}
    table |= {"d": [f"{x:,}".replace(",", " ") for x in numbers], "e": [f"{x:+.9f}" for x in rng.normal(size=200)]}
    pd.DataFrame(table).to_csv(tmp_path / "table.csv", index=False)
    assert infer_schema(tmp_path / "table.csv").set_aside == {}


def test_a_placeholder_and_an_empty_cell_group_no_rows(rng):
    addresses = ["none@example.org"] * 60 + [None] * 40 + [f"p{i // 2}@example.org" for i in range(100)]
    assert inputs_of({"c": addresses, "x": rng.normal(size=200)}).groups.max() + 1 == 150


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_a_label_that_one_row_holds_is_pooled(rng, tmp_path, dtype):
    titles = np.r_[[f"job {i % 40}" for i in range(700)], [f"keeper of seal {i}" for i in range(300)]]
    table = pd.DataFrame({"title": pd.Series(titles, dtype=dtype), "x": rng.normal(size=1000)})
    model = fit(table, candidates=["independent"])
    drawn = model.sample(5000, 0)["title"]
    assert "keeper" not in saved_text(model, tmp_path) + "".join(drawn) + repr(drawn.dtype)
    assert (drawn == "(other)").mean() == pytest.approx(0.3, abs=0.03)
    assert model.probability({"title": "job 3"}) == pytest.approx(18 / 1000, rel=0.1)
    common, rare, new = model.marginal("title").logpdf({"title": ["job 3", "keeper of seal 1", "unheard of"]})
    assert common > rare == new == pytest.approx(np.log(0.5 / 1000), abs=0.1)
    assert model.predict({"x": [0.0]}, "title")[0].startswith("job")
    assert len(infer_schema(table, {"title": "categorical"})["title"].labels) == 340


def test_a_label_that_one_person_holds_is_pooled(rng):
    who = np.arange(600) // 3
    titles = [f"job {i % 40}" if i else "sole keeper" for i in who]
    table = {"email": [f"p{i}@example.org" for i in who], "title": titles, "x": rng.normal(size=600)}
    assert "sole keeper" not in inputs_of(table).sample.schema["title"].labels


def test_notes_quote_no_cell_of_one_person(rng, tmp_path):
    table = {
        "born": [f"{13 + i % 15}/0{1 + i % 9}/19{50 + i % 47}" for i in range(200)],
        "badge": ["0471123", *(f"0{100 + i % 35}" for i in range(199))],
        "club": ["Zither  Circle", *(f"club {i % 35}" for i in range(199))],
        "room": ["Annex Q", *(f"{i % 40}" if i % 4 else "hall" for i in range(199))],
    }
    pl.DataFrame(table).write_csv(tmp_path / "table.csv")
    notes = infer_schema(tmp_path / "table.csv").notes
    assert len(notes) >= 4
    assert not any(cells[0] in note or "Zither" in note for cells in table.values() for note in notes)


@pytest.mark.parametrize("copies", [2, 5])
def test_copies_change_nothing(rng, copies):
    rows = rng.normal(size=(200, 4))
    once, repeated = fit(rows), fit(np.repeat(rows, copies, axis=0))
    assert np.array_equal(repeated.logpdf(rows), once.logpdf(rows))
    assert (repeated.evaluation.mean, repeated.rows) == (once.evaluation.mean, 200)
    assert f"{200 * (copies - 1)} of {200 * copies:,} rows duplicate" in repeated.schema.notes[-1]


@pytest.mark.parametrize("columns, decimals", [(2, 12), (6, 1)])
def test_some_copies_are_left_out(rng, columns, decimals):
    rows = rng.normal(size=(300, columns)).round(decimals)
    assert np.array_equal(inputs_of(np.r_[rows, rows[:60]]).row_numbers, np.arange(300))


@pytest.mark.parametrize("change", ["noise", "one cell"])
def test_near_copies_stay_in_one_fold_and_count_once(rng, change):
    rows = np.repeat(rng.normal(size=(300, 6)), 3, axis=0)
    rows += rng.normal(0, 0.005, rows.shape) if change == "noise" else rng.normal(size=(900, 1)) * np.eye(6)[0]
    inputs = inputs_of(rows)
    assert (np.ptp(inputs.groups.reshape(-1, 3), axis=1) == 0).mean() > 0.95
    assert inputs.sample.weights.sum() == pytest.approx(300, abs=15)
    if change == "noise":
        model = fit(rows)
        assert model.evaluation.mean == pytest.approx(model.logpdf(rng.normal(size=(4000, 6))).mean(), abs=0.4)


def test_one_persons_visits_are_no_near_copies(rng):
    who = rng.integers(200, size=700)
    table = pd.DataFrame(rng.normal(size=(200, 5))[who]).assign(spent=rng.gamma(2, size=700), customer_id=who)
    inputs = inputs_of(table)
    assert (inputs.sample.weights.sum(), inputs.groups.max() + 1) == (700, len(set(who)))


def test_a_repeated_table_keeps_the_rows_that_coincide_in_it(rng):
    rows = rng.normal(size=(300, 2)).round(1)
    assert len(np.unique(rows, axis=0)) < 290
    assert np.array_equal(inputs_of(np.tile(rows, (3, 1))).row_numbers, np.arange(300))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.integers(5, size=(2000, 4)),
        lambda rng: (rng.random((2000, 1)) ** 4 > rng.random((2000, 25))).astype(int),
        lambda rng: (rng.normal(size=(2000, 1)) + rng.normal(0, 0.05, (2000, 5))).round(1),
        lambda rng: rng.gamma(2, size=(2000, 4)) * (rng.random((2000, 1)) < 0.6),
        lambda rng: rng.normal(size=(50, 6))[rng.zipf(1.3, 2000) % 50],
        lambda rng: rng.normal(size=(2000, 1)).round(2),
        lambda rng: rng.normal(size=(2000, 1)) * np.arange(1, 6),
    ],
    ids=["coarse", "dependent", "correlated", "all zero", "catalogue", "one column", "on a line"],
)
def test_rows_that_coincide_by_chance_are_left_alone(rng, draw):
    inputs = inputs_of(draw(rng))
    assert (inputs.groups, len(inputs.sample)) == (None, 2000)
    assert not any("rows duplicate" in note for note in inputs.sample.schema.notes)


def test_the_users_groups_weights_and_splitter_stand(rng):
    rows = np.repeat(rng.normal(size=(100, 4)), 2, axis=0)
    assert len(inputs_of(rows, groups=np.arange(200)).sample) == 200
    weighted = inputs_of(rows, weights=np.full(200, 2.0))
    assert (weighted.sample.weights.sum(), weighted.groups.max() + 1) == (400, 100)
    assert inputs_of(rows + rng.normal(0, 1e-4, rows.shape), cv=KFold(3)).groups is None
