"""No guess about a file's layout loses a row. All tables are simulated."""

import io
import json
import os
import re

import numpy as np
import polars as pl
import pytest

from densitas import DensitasError, Independent, infer_schema, read
from densitas.io.files import read_batches

FILMS = [f"Film {i},{10 + i * 7 % 70},{1990 + i % 20}" for i in range(30)]
GROSS = sum(10 + i * 7 % 70 for i in range(30))
HEADER = "title,gross,year"
NUMBERS = [f"{i * 7 % 41}.5,{i * 3 % 17}.25,{i % 9}.5" for i in range(30)]


@pytest.fixture
def file(tmp_path):
    def write(*lines, name="table.csv", end="\n"):
        (tmp_path / name).write_text("\n".join(lines) + end, "utf-8")
        return tmp_path / name

    return write


def rows(path, **options):
    return read(path, **options).interpreted().frame.rows()


def advised(path):
    """The rows that the first option in the error gives."""
    with pytest.raises(DensitasError) as refusal:
        read(path)
    name, value = re.search(r"densitas.read\(path, (\w+)=(\w+)\)", str(refusal.value)).groups()
    return rows(path, **{name: value == "True" or int(value)})


@pytest.mark.parametrize("place", [0, 15, 30])
@pytest.mark.parametrize(
    "line, row",
    [
        (",,", (None, None, None)),
        ("NA,NA,NA", (None, None, None)),
        ("-,-,-", (None, None, None)),
        ("Up,-,-", ("Up", None, None)),
        ("Up,,", ("Up", None, None)),
        ("Mission: Impossible,,", ("Mission: Impossible", None, None)),
        ("Mean Girls,130,2004", ("Mean Girls", 130, 2004)),
        ("Total Recall,261,1990", ("Total Recall", 261, 1990)),
        ("Sum of All Fears,,2002", ("Sum of All Fears", None, 2002)),
        ("Total,40,2001", ("Total", 40, 2001)),
        ("#Alive,13,2020", ("#Alive", 13, 2020)),
    ],
)
def test_a_row_that_could_be_data_keeps_its_place(file, monkeypatch, place, line, row):
    path = file(HEADER, *FILMS[:place], line, *FILMS[place:])
    assert (len(found := rows(path)), found[place]) == (31, row)
    assert len(Independent().fit(path).score_samples(path)) == 31
    monkeypatch.setattr("densitas.io.delimited._BLOCK_SIZE", 100)
    assert sum(map(len, read_batches(path, 7))) == 31


def test_the_users_own_marks_in_the_first_row_are_missing_values(file):
    path = file(HEADER, "Up,refused,unknown", *FILMS)
    assert rows(path, missing=["refused", "unknown"])[0] == ("Up", None, None)
    with pytest.raises(DensitasError, match=r"--header-rows 2.*--missing"):
        read(path)


@pytest.mark.parametrize("first", ["NA,NA,NA", ",,", "-,-,-", "3.5,,", "?,?,2.5"])
def test_without_a_header_a_sparse_first_row_is_data(file, first):
    assert len(rows(file(first, *NUMBERS))) == 31


def test_a_rare_label_in_the_first_row_is_no_header(file):
    assert rows(file("c,3.5,2.25,1.5", *(f"{'ab'[i % 2]},{x}" for i, x in enumerate(NUMBERS))))[0][0] == "c"


@pytest.mark.parametrize(
    "first, body",
    [
        ("1,2,3,4,5", [",".join(map(str, np.random.default_rng(i).permutation(5) + 1)) for i in range(30)]),
        ("refused,2.25,1.5", NUMBERS),
    ],
)
def test_a_first_row_that_could_be_either_is_asked_about(file, first, body):
    with pytest.raises(DensitasError, match="--header or --no-header"):
        read(path := file(first, *body))
    assert (len(read(path, header=False)), len(read(path, header=True))) == (31, 30)


def test_a_title_that_could_be_data_is_asked_about(file):
    path = file("Best films,,", *FILMS)
    assert len(advised(path)) == 30
    assert len(read(path, skip_rows=0, header=False)) == 31


@pytest.mark.parametrize(
    "footer",
    [
        [f"Total,{GROSS},"],
        [",,", f"Total (all films),{GROSS},", f"Mean,{GROSS / 30:.1f},", "Source: simulated,,"],
        ["", "Source: simulated"],
        ["# end"],
    ],
)
def test_totals_that_add_up_and_remarks_are_skipped(file, footer):
    assert rows(file(HEADER, *FILMS, *footer)) == rows(file(HEADER, *FILMS))


@pytest.mark.parametrize(
    "footer",
    [
        ["Total,5000,"],
        ["Checked,,", ",by the office,", ",,thanks"],
        [",,", "Figures are in millions,,"],
        ["Figures are in millions"],
        ["See the notes, page 3, line 4, and the rest"],
    ],
)
def test_a_doubtful_footer_names_the_option_that_works(file, footer):
    with pytest.raises(DensitasError, match=f"--skip-footer {len(footer)}"):
        read(file(HEADER, *FILMS, *footer))
    assert rows(file(HEADER, *FILMS, *footer), skip_footer=len(footer)) == rows(file(HEADER, *FILMS))


def test_skipping_a_footer_counts_its_remarks(file):
    assert len(read(file(HEADER, *FILMS, "Checked,1,2", "Source: simulated"), skip_footer=2)) == 30


def test_a_total_below_many_blocks_is_skipped(file, monkeypatch):
    monkeypatch.setattr("densitas.io.delimited._BLOCK_SIZE", 1500)
    assert len(read(file(HEADER, *FILMS * 20, f"Total,{20 * GROSS},"))) == 600


def test_a_lone_column_keeps_its_blank_lines(tmp_path):
    frame = pl.DataFrame({"x": [None, 1.5, None, 2.5, None]})
    frame.write_csv(tmp_path / "x.csv")
    assert read(tmp_path / "x.csv").frame.equals(frame)


@pytest.mark.parametrize("full", [1, 15, 299])
def test_a_last_cell_may_be_left_off(file, full):
    table = read(file("a;b;remark", *(f"{i};{i % 7}" + ";late" * (i < full) for i in range(300))))
    assert table.frame["remark"].to_list() == ["late"] * full + [None] * (300 - full)
    assert "leave off their last cells" in table.origin.notes[-1]


def test_a_line_that_may_be_cut_short_is_asked_about(file):
    assert advised(file(HEADER, *FILMS[:9], "The Long Good", *FILMS[9:], *FILMS))[9] == ("The Long Good", None, None)
    with pytest.raises(DensitasError, match=r"Line 32 .*--fill"):
        read(file("x,y,z,arm", *(f"{x},a" for x in NUMBERS), "1.5,2.25,3", end=""))


def test_a_repeated_heading_is_told_apart(file):
    table = read(file("x,x,x.1", *NUMBERS))
    assert table.frame.columns == ["x", "x.2", "x.1"]
    assert table.origin.notes == ["Column 2 repeats the name 'x', and is called 'x.2'."]


def test_a_surveys_second_row_of_headings_names_the_parts_of_a_question(file):
    body = [f"{7000 + 37 * i},{['Yes', 'No'][i % 2]},{i % 3},{i % 4},{i % 5},1,2,3" for i in range(30)]
    table = read(file("Respondent,Do you cycle?,Rank these,,,,,", ",Response,Bus,Tram,Car,Boat,Foot,Taxi", *body))
    assert table.frame.columns[:5] == ["Respondent", "Do you cycle?", "Rank these", "Tram", "Car"]
    assert len(table) == 30


def test_a_header_of_several_rows_can_be_declared(file):
    assert advised(file("a,b,c", "How tall?,How heavy?,How old?", *NUMBERS)) == rows(file("a,b,c", *NUMBERS))
    assert len(read(file("a,b,c", "m,s,g", *NUMBERS), header_rows=1)) == 31


def test_notes_quote_no_skipped_cell(file):
    notes = read(file("Exported by ann@example.org", "", HEADER, *FILMS, "Source: Ann Lee")).origin.notes
    assert len(notes) == 2
    assert "ann" not in " ".join(notes).lower()


def test_an_unescaped_quote_is_refused_wherever_it_comes(file):
    with pytest.raises(DensitasError, match="Line 302"):
        read(file("a,b", *["1,u", "2,v"] * 150, '3,"He said "hi" to me"'))


@pytest.mark.parametrize("name", ["t.csv", "~data.csv", os.fsdecode(b"caf\xe9.csv")])
def test_odd_names_and_first_bytes(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    frame = pl.DataFrame({"x^2": ["x^3", "x^4"], "y": [1, 2]})
    for content in (frame.write_csv().encode(), (frame.write_parquet(buffer := io.BytesIO()), buffer.getvalue())[1]):
        try:
            (tmp_path / name).write_bytes(content)
        except OSError:
            pytest.skip("this file system takes only Unicode names")
        assert read(name).frame.equals(frame)


def test_an_undecodable_byte_names_its_line_and_an_encoding_that_works(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(b"town,x\n" + b"Orl\xe9ans,1.5\n" * 50 + b"W\x81aw,3.5\n")
    with pytest.raises(DensitasError, match=r"Line 52 .*--encoding latin-1"):
        read(path, encoding="cp1252")
    assert rows(path, encoding="latin-1")[0] == ("Orléans", 1.5)


def test_json_numbers_have_no_locale(file):
    path = file(*(json.dumps({"kg": kg, "price": "1,5"}) for kg in (1.125, "NA", 2.375)))
    assert rows(path, decimal=",") == [(1.125, 1.5), (None, 1.5), (2.375, 1.5)]


def test_json_takes_whatever_python_writes(file):
    records = [{}, {"x": float("inf"), "y": True}, {"x": float("nan"), "y": 2}, {"x": 1, "y": "NaN in text"}]
    assert read(file(*map(json.dumps, records))).frame.to_dict(as_series=False) == {
        "x": [None, np.inf, None, 1],
        "y": [None, "true", "2", "NaN in text"],
    }


@pytest.fixture
def book(tmp_path):
    return pytest.importorskip("xlsxwriter").Workbook(tmp_path / "book.xlsx")


def test_a_workbooks_numbers_have_no_locale(book):
    with book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["kg", 1.125, None, 2.375])
        sheet.write_column(0, 1, ["price", "1,5", None, "2,25"])
        sheet.write_column(0, 2, ["mixed", 1.125, None, "1.250"])
    assert rows(book.filename) == [(1.125, 1.5, 1.125), (None, None, None), (2.375, 2.25, 1250)]


def test_a_workbooks_percentages_are_not_scored_a_hundred_times_off(book, file):
    shares = [5 + i * 0.7 for i in range(40)]
    with book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "share")
        sheet.write_column(1, 0, [share / 100 for share in shares], book.add_format({"num_format": "0.0%"}))
    with pytest.raises(DensitasError, match=r"stores it as 0\.12"):
        infer_schema(file("share", *(f"{share:.1f}%" for share in shares))).encode(book.filename)
    assert infer_schema(book.filename).encode(book.filename)[0, 0] == 0.05


def test_a_workbooks_times_and_durations_get_no_date(book):
    with book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["at", "took"])
        sheet.write_column(1, 0, [0, 0.4, 0.75], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column(1, 1, [0.5, 1.25, 70.5], book.add_format({"num_format": "[h]:mm"}))
    assert read(book.filename).frame.to_dict(as_series=False) == {
        "at": ["00:00:00", "09:36:00", "18:00:00"],
        "took": ["12:00:00", "30:00:00", "1692:00:00"],
    }


def test_a_hidden_sheet_is_read_only_on_request(book):
    with book:
        hidden, shown = book.add_worksheet("Lookup"), book.add_worksheet("Data")
        shown.activate()
        hidden.hide()
        hidden.write_column(0, 0, ["code", *range(20)])
        shown.write_column(0, 0, ["kg", *range(90)])
    assert [read(book.filename, sheet=sheet).frame.columns for sheet in (None, 1)] == [["kg"], ["code"]]
    with pytest.raises(DensitasError, match="past the end"):
        read(book.filename, skip_rows=500)
