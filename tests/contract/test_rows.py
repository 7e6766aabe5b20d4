"""Over random simulated tables, each row-wise query keeps the rows, their order and their types, or refuses clearly."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from densitas import DensitasError, Independent

pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
ROWS = 40
WORDS = ["low", "mid", "top", "Zürich", "=1+1"]
START = dt.datetime(2024, 3, 25)


def of(value, dtype):
    """A column whose cells are a function of whole numbers from 0 to 99."""
    return lambda numbers: pl.Series([None if n is None else value(n) for n in numbers], dtype=dtype)


def hours(n):
    return START + dt.timedelta(hours=7 * n)


TYPES = {
    "float64": of(lambda n: n**1.5 / 7, pl.Float64),
    "float32": of(lambda n: n / 10, pl.Float32),
    "int64": of(lambda n: n * n - 500, pl.Int64),
    "int8": of(lambda n: n - 50, pl.Int8),
    "uint16": of(lambda n: 600 * n, pl.UInt16),
    "codes": of(lambda n: n % 3, pl.Int32),
    "decimal": of(lambda n: Decimal(n) / 4, pl.Decimal(10, 2)),
    "bool": of(lambda n: n % 3 == 0, pl.Boolean),
    "string": of(lambda n: WORDS[n % 5], pl.String),
    "categorical": of(lambda n: WORDS[n % 4], pl.Categorical),
    "ordered": of(lambda n: WORDS[n % 3], pl.Enum(WORDS)),
    "date": of(lambda n: START.date() + dt.timedelta(n), pl.Date),
    "datetime ms": of(hours, pl.Datetime("ms")),
    "datetime ns": of(hours, pl.Datetime("ns")),
    "zoned": of(lambda n: hours(n).replace(tzinfo=dt.UTC), pl.Datetime("us", "Europe/Paris")),
    "duration ms": of(lambda n: dt.timedelta(minutes=10 + n), pl.Duration("ms")),
    "duration ns": of(lambda n: dt.timedelta(seconds=90 * n), pl.Duration("ns")),
    "time": of(lambda n: dt.time(8 + n // 12, n % 12 * 5), pl.Time),
    "identifier": lambda numbers: pl.Series([f"user {i}" for i in range(len(numbers))]),
}
NULLABLE = {pa.int8(): "Int8", pa.int32(): "Int32", pa.int64(): "Int64", pa.uint16(): "UInt16", pa.bool_(): "boolean"}


def to_pandas(frame, **options):
    """With an index that repeats and runs backwards."""
    return frame.to_arrow().to_pandas(**options).set_axis(np.arange(frame.height)[::-1] // 2)


def to_nullable(frame):
    return to_pandas(frame, types_mapper=lambda kind: NULLABLE.get(kind) and pd.api.types.pandas_dtype(NULLABLE[kind]))


def to_dask(frame):
    dask = pytest.importorskip("dask")
    with dask.config.set({"dataframe.convert-string": False}):  # which would make text of dates and truth values
        return pytest.importorskip("dask.dataframe").from_pandas(to_nullable(frame), npartitions=2, sort=False)


LIBRARIES = {
    "polars": lambda frame: frame,
    "lazy polars": lambda frame: frame.lazy(),
    "pandas": to_pandas,
    "nullable pandas": to_nullable,
    "pandas on arrow": lambda frame: to_pandas(frame, types_mapper=pd.ArrowDtype),
    "dask": to_dask,
    "arrow": lambda frame: frame.to_arrow(),
    "arrow batch": lambda frame: frame.to_arrow().combine_chunks().to_batches()[0],
    "records": lambda frame: frame.to_dicts(),
    "dict": lambda frame: frame.to_dict(),
    "parquet": lambda frame: frame.write_parquet("t.parquet") or "t.parquet",
}


def contents(table):
    """Each column's type and values, with None for a missing one. Python's own containers have no types."""
    table = table.compute() if hasattr(table, "compute") else table
    if isinstance(table, pd.DataFrame):
        return {name: (x.dtype, [None if pd.isna(v) else v for v in x]) for name, x in table.items()}
    if isinstance(table, pa.Table | pa.RecordBatch):
        return {name: (table[name].type, table[name].to_pylist()) for name in table.column_names}
    table = table.collect() if isinstance(table, pl.LazyFrame) else table
    frame = pl.read_parquet(table) if isinstance(table, str) else pl.DataFrame(table)
    return {x.name: (x.dtype, x.to_list()) for x in frame}


def random_table(rng, first):
    names = [first, *rng.choice([name for name in TYPES if name not in (first, "identifier")], 2, replace=False)]
    missing = rng.random((ROWS, len(names))) < rng.choice([0.05, 0.3])
    missing[rng.integers(ROWS)] = True
    numbers = np.where(missing, None, rng.integers(100, size=missing.shape))
    return pl.DataFrame({str(name): TYPES[name](numbers[:, j].tolist()) for j, name in enumerate(names)})


def check_completed(result, given, modelled, is_complete=True):
    before, after = contents(given), contents(result)
    assert list(after) == list(before)
    if isinstance(given, pd.DataFrame):
        assert result.index.equals(given.index)
    for name, (dtype, values) in before.items():
        assert after[name][0] == dtype or isinstance(given, list), name
        pairs = list(zip(values, after[name][1], strict=True))
        assert all(old == new for old, new in pairs if old is not None), name
        known, fills = [old for old in values if old is not None], [new for old, new in pairs if old is None]
        assert None not in fills or not (is_complete and name in modelled), name
        assert all(isinstance(new, type(known[0])) for new in fills if new is not None), name


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("kind", TYPES)
def test_row_wise_queries_keep_rows_order_and_types(kind, library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    convert = LIBRARIES[library]
    rng = np.random.default_rng([list(TYPES).index(kind), list(LIBRARIES).index(library)])
    frame = random_table(rng, kind)
    model = Independent().fit(convert(frame)).distribution_
    modelled, order = model.columns, rng.permutation(ROWS)
    shuffled = frame[order].select(frame.columns[::-1])

    queries = {
        "logpdf": model.logpdf,
        "explain": lambda rows: [contents(model.explain(rows))[name][1] for name in model.columns],
        "tail_share": model.tail_share,
        "predict": lambda rows: model.predict(rows, 0),
        "predict_interval": lambda rows: model.predict_interval(rows, 0),
        "predict_proba": lambda rows: [x for _, x in contents(model.predict_proba(rows, 0)).values()],
    }
    for name, query in queries.items():
        try:
            answers = np.asarray(query(convert(frame)))
        except DensitasError:
            assert name in ("predict_interval", "predict_proba")  # of unordered labels, or of too many values
            continue
        assert answers.shape[-1] == ROWS, name
        again = np.asarray(query(convert(shuffled)))
        if answers.dtype.kind == "f" or name == "explain":
            np.testing.assert_allclose(again.astype(float), answers[..., order].astype(float), 1e-6, 1e-9, err_msg=name)
        else:
            assert again.tolist() == answers[..., order].tolist(), name

    given = convert(shuffled)
    check_completed(filled := model.impute(given), given, modelled)
    for result in model.impute_draws(given, 2, random_state=0):
        check_completed(result, given, modelled)
    for result in model.impute_interval(given):
        check_completed(result, given, modelled, is_complete=False)
    # A fill in the wrong unit, such as a duration's ticks for its seconds, would lie far outside the data.
    known, completed = model.schema.encode(given), model.schema.encode(filled)
    for j, column in model.schema.numbers.items():
        low, high = np.nanquantile(known[:, j], [0.05, 0.95])
        fills = completed[np.isnan(known[:, j]), j]
        assert ((low <= fills) & (fills <= high)).all(), column.name
