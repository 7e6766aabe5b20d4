"""One simulated table, saved as people save it."""

import csv
import datetime as dt
import gzip
import io
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import densitas
from densitas.io.files import read_batches

NAMES = ["day", "income", "height", "town", "smokes"]


def simulated(count=60):
    rng = np.random.default_rng(0)
    return [
        [
            dt.date(2024, 1, 1) + dt.timedelta(int(rng.integers(300))),
            round(float(rng.lognormal(8, 1)), 2),
            None if i % 9 == 4 else round(float(rng.normal(170, 9)), 1),
            str(rng.choice(["Zürich", "São Paulo", "Washington, DC"])),
            str(rng.choice(["yes", "no"])),
        ]
        for i in range(count)
    ]


ROWS = simulated()


def saved(sep=",", date="%Y-%m-%d", number=str, gap="", above=(), header=NAMES, under=(), below=(), row=None, **style):
    def spell(cell):
        if isinstance(cell, dt.date):
            return cell.strftime(date)
        return gap if cell is None else number(cell) if isinstance(cell, float) else cell

    body = [[spell(cell) for cell in cells] for cells in ROWS]
    body = [row(i, cells) for i, cells in enumerate(body)] if row else body
    text = io.StringIO()
    writer = csv.writer(text, delimiter=sep, **{"lineterminator": "\n"} | style)
    writer.writerows([*above, *[header] * bool(header), *under, *body, *below])
    return text.getvalue()


def german(x):
    return f"{x:,.2f}".translate(str.maketrans(",.", ".,"))


def workbook(above=()):
    content = io.BytesIO()
    with pytest.importorskip("xlsxwriter").Workbook(content, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("cover").write_column(0, 0, ["Survey", "Simulated"])
        sheet = book.add_worksheet("data")
        for i, cells in enumerate([*above, NAMES, *ROWS]):
            sheet.write_row(i + 1, 1, cells)
    return content.getvalue()


def parquet():
    pl.DataFrame(ROWS, NAMES, orient="row").write_parquet(content := io.BytesIO())
    return content.getvalue()


def records():
    return [dict(zip(NAMES, cells, strict=True)) for cells in ROWS]


FORMS = {
    "clean": saved,
    "semicolons": lambda: saved(";"),
    "tabs": lambda: saved("\t"),
    "pipes": lambda: saved("|"),
    "quoted": lambda: saved(quoting=csv.QUOTE_ALL),
    "space after commas": lambda: saved("\t").replace("Washington, DC", '"Washington, DC"').replace("\t", ", "),
    "sep line": lambda: "sep=;\n" + saved(";"),
    "code fence": lambda: f"```csv\n{saved()}```\n",
    "decimal commas": lambda: saved(";", number=lambda x: str(x).replace(".", ",")),
    "german": lambda: saved(";", "%d.%m.%Y", german).encode("cp1252"),
    "thousands": lambda: saved(number="{:,}".format),
    "narrow spaces": lambda: saved(";", number=lambda x: german(x).replace(".", "\u202f")),
    "swiss": lambda: saved(number=lambda x: f"{x:,}".replace(",", "'")),
    "dollars": lambda: saved(number="${:,.2f}".format),
    "exponents": lambda: saved(number="{:.8E}".format),
    **{name: lambda name=name: saved().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "crlf": lambda: saved(lineterminator="\r\n"),
    "cr": lambda: saved(lineterminator="\r"),
    "mixed line ends": lambda: saved().replace("\n", "\r", 7).replace("\n", "\r\n", 7),
    "no last line end": lambda: saved().rstrip(),
    "titles": lambda: saved(above=[["Survey, wave 2"], []]),
    "padded titles": lambda: saved(above=[["Survey", "", "", "", ""], [""] * 5]),
    "details": lambda: saved(above=[["Exported", "2024-05-01"], ["Rows", "60"], []]),
    "group names": lambda: saved(above=[["when", "sizes", "sizes", "other", "other"]]),
    "units": lambda: saved(under=[["", "EUR", "cm", "", ""]]),
    "a dash among units": lambda: saved(under=[["-", "-", "cm", "-", "-"]]),
    "a rule": lambda: saved(under=[["-----"] * 5]),
    "whole numbers with a point": lambda: saved(header=["id", *NAMES], row=lambda i, cells: [f"{i}.0", *cells]),
    "totals": lambda: saved(below=[["Total", "250000.5", "9000", "", ""]]),
    "footnote": lambda: saved(below=[[], ["Source: simulated"]]),
    "blank lines": lambda: saved(under=[[], ["  "]], below=[[], []]),
    "padded footnote": lambda: saved(below=[[""] * 5, ["Source: simulated", "", "", "", ""]]),
    "padding": lambda: saved(row=lambda i, cells: [f" {cell} " if i % 3 else cell for cell in cells]),
    "last separator": lambda: saved(header=[*NAMES, ""], row=lambda i, cells: [*cells, ""]),
    "row numbers": lambda: saved(header=["", *NAMES], row=lambda i, cells: [i, *cells]),
    "row names of R": lambda: saved(row=lambda i, cells: [i + 1, *cells]),
    "no header": lambda: saved(header=None),
    "stray case": lambda: saved(row=lambda i, cells: [*cells[:4], cells[4].upper() if i % 7 == 3 else cells[4]]),
    "separate accents": lambda: saved().replace("ü", "u\u0308", 2),
    **{f"gap {gap}": lambda gap=gap: saved(gap=gap) for gap in ("NA", "n/a", "NULL", "None", "-", ".", "#DIV/0!")},
    **{
        f"date {form}": lambda form=form: saved(date=form)
        for form in ("%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%A, %B %d, %Y")
    },
    "gzip": lambda: gzip.compress(saved("\t").encode()),
    "json lines": lambda: "\n".join(json.dumps(record, default=str) for record in records()),
    "json lines with NaN and cr": lambda: "\r".join(json.dumps(x, default=str) for x in records()).replace(
        "null", "NaN"
    ),
    "json": lambda: json.dumps(records(), default=str, indent=2),
    "excel": workbook,
    "excel with titles": lambda: workbook([["Survey"], []]),
    "parquet": parquet,
}


@pytest.fixture(scope="module")
def clean():
    frame = pl.DataFrame(ROWS, NAMES, orient="row")
    schema = densitas.infer_schema(frame)
    return schema, schema.encode(frame)


@pytest.fixture(params=FORMS)
def path(request, tmp_path):
    content = FORMS[request.param]()
    (tmp_path / "data [1]").write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / "data [1]"


def test_every_form_gives_the_clean_table(path, clean):
    schema, matrix = clean
    found = densitas.infer_schema(path)
    assert [(column.kind, column.describe()) for column in found] == [(x.kind, x.describe()) for x in schema]
    assert found.names in (NAMES, ["x0", "x1", "x2", "x3", "x4"])
    assert_array_equal(found.encode(path), matrix)
    assert_array_equal(schema.encode(path), matrix)


def test_batches_hold_the_same_rows(path, monkeypatch):
    whole = densitas.read(path, verbatim=True).frame
    monkeypatch.setattr("densitas.io.delimited._BLOCK_SIZE", 700)
    batches = list(read_batches(path, 25))
    assert [(batch.first_row, len(batch)) for batch in batches] == [(0, 25), (25, 25), (50, 10)]
    rows = [row for batch in batches for row in batch.frame.rows()]
    assert [[cell or None for cell in row] for row in rows] == [[cell or None for cell in row] for row in whole.rows()]


def test_all_that_was_cleaned_is_listed_and_saved(tmp_path):
    text = saved(";", "%d/%m/%Y", german, "n/a", [["Survey"], []], below=[[], ["Total", "1", "", "", ""]])
    (tmp_path / "data.csv").write_bytes(text.replace("yes", "YES", 1).encode("cp1252"))
    densitas.fit(tmp_path / "data.csv", candidates="independent", effort="quick").save(tmp_path / "model")
    notes = " ".join(densitas.load(tmp_path / "model").summary()["notes"])
    for fact in (
        "1252",
        "';'",
        "above the table",
        "blank",
        "as totals",
        "day first",
        "comma and thousands",
        "'n/a'",
        "'YES' as 'yes'",
    ):
        assert fact in notes


def test_a_clean_file_has_nothing_to_list(tmp_path):
    (tmp_path / "data.csv").write_text(saved(), "utf-8")
    assert densitas.infer_schema(tmp_path / "data.csv").notes == ()
