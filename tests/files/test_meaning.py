"""Ambiguity, strays, labels, limits, and what a saved schema decides."""

import datetime as dt
import gzip
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import densitas
from densitas import DensitasError, infer_schema, read
from densitas.io.files import read_batches
from densitas.io.writing import write_batches
from densitas.table.conditions import parse_conditions

quick = settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))


@pytest.fixture
def file(tmp_path):
    def write(*lines):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(lines[0] if isinstance(lines[0], bytes) else "".join(f"{x}\n" for x in lines).encode())
        return path

    return write


def column(path, name="x", **options):
    return read(path, **options).typed(name).to_list()


COMMAS = ["x;n", *(f"{i},{i}25;{i % 3}" for i in range(1, 10))]
SLASHES = ["x,n", *(f"0{i}/0{10 - i}/2024,{i % 3}" for i in range(1, 10))]


def test_ambiguous_numbers_ask_and_an_option_settles_them(file):
    with pytest.raises(DensitasError, match=r"'1,125'.*--decimal.*decimal="):
        infer_schema(file(*COMMAS))
    assert column(file(*COMMAS), decimal=",")[0] == 1.125
    assert column(file(*COMMAS), decimal=".")[0] == 1125


def test_ambiguous_dates_ask_and_an_option_settles_them(file):
    with pytest.raises(DensitasError, match=r"'01/09/2024'.*--date-order.*date_order="):
        infer_schema(file(*SLASHES))
    assert column(file(*SLASHES), date_order="dmy")[0] == dt.date(2024, 9, 1)
    assert column(file(*SLASHES), date_order="mdy")[0] == dt.date(2024, 1, 9)


@pytest.mark.parametrize(
    "lines, expected",
    [
        (["x;y", "1.234;0,5", "2.500;1,5"], [1234, 2500]),
        (["x;y", "1.234;0.5", "2.500;1.5"], [1.234, 2.5]),
        (["x,y", "1.234,a", "2.500,b"], [1.234, 2.5]),
        (["x,y", '"1,250",a', "980,b"], [1250, 980]),
        (["x", "1,5", "2", "3,25"], [1.5, 2, 3.25]),
        (["x", "(1.5)", "\u22122", "\uff13"], [-1.5, -2, 3]),
        (["x", "1.5-", "2"], [-1.5, 2]),
        (["x", "5 mg", "10 mg"], ["5 mg", "10 mg"]),
        (["Title", "", "x,y", "a,b", "c,b"], ["a", "c"]),
        (["# made, at home", "x,y", "1,2", "3,4"], [1, 3]),
        (['"x"', '"1",2.5', '"2",3.5'], [2.5, 3.5]),
        (["x", "12%", "7.5 %"], [12, 7.5]),
        (["x y", "1.5  2", " 2.5 3"], [1.5, 2.5]),
        (["Title", "", "x", "1", "", "2", '""', "3"], [1, None, 2, None, 3]),
        (["x,y", "01/02/2024,25/02/2024"], [dt.date(2024, 2, 1)]),
        (
            ["x", "1/31/2024 12:05 AM", "2/1/2024 1:30:15 pm"],
            [dt.datetime(2024, 1, 31, 0, 5), dt.datetime(2024, 2, 1, 13, 30, 15)],
        ),
        (
            ["x", "2024-01-31T09:30+01:00", "2024-01-31 09:30:00Z"],
            [dt.datetime(2024, 1, 31, h, 30, tzinfo=dt.UTC) for h in (8, 9)],
        ),
        (["x,y", "TRUE,1", "false,2", "NA,3"], [True, False, None]),
        (["x,y", "None,1", "Mild,2", "NA,3"], ["None", "Mild", None]),
        (["x,y", "DE,1", "NA,2", "FR,NA"], ["DE", "NA", "FR"]),
        (["x,y", "EMEA,1", "NA,2"], ["EMEA", "NA"]),
        (["x,y", "+,1", "-,2"], ["+", "-"]),
        (["x,y", "02134,1", "10001,2"], ["02134", "10001"]),
        (["x,y", "1.2.10,1", "1.3.11,2"], ["1.2.10", "1.3.11"]),
        (["x,y", '5" disk,1', '3" disk,2', '"two\nlines",3'], ['5" disk', '3" disk', "two lines"]),
        (["x,y", "partial,1", "partial,2", "total,2"], ["partial", "partial", "total"]),
        (["x,y", "1,2", "NA,NA", "3,4"], [1, None, 3]),
        (["x,2019,2020", "a,1.5,2.5", "b,3.5,4.5"], ["a", "b"]),
    ],
)
def test_cells_are_read_as_meant(file, lines, expected):
    assert column(file(*lines)) == expected


@pytest.mark.parametrize(
    "cells, labels",
    [
        (["AA"] * 90 + ["Aa"] * 9 + ["aa"], ("AA", "Aa", "aa")),
        (["AaBb", "AABB", "aabb", "Aabb"] * 9, ("AABB", "AaBb", "Aabb", "aabb")),
        (["Mb", "MB"] * 9, ("MB", "Mb")),
        (["M", "M", "F", "F", "m", "f"] * 9, ("F", "M")),
        (["yes", "no"] * 9 + ["Yes", " NO ", "yes."], ("no", "yes")),
        (["0", "1", "2", "3+"] * 9, ("0", "1", "2", "3+")),
    ],
)
def test_stray_spellings_merge_and_codes_do_not(file, cells, labels):
    path = file("x,y", *(f"{cell},{i % 5}" for i, cell in enumerate(cells)))
    schema = infer_schema(path)
    assert schema["x"].labels == labels
    assert (schema.encode(path) >= 0).all()


BODY = [f"{i * 7 % 41}.5,{i % 3}" for i in range(40)]


@pytest.mark.parametrize(
    "lines, message",
    [
        (["x,y", *BODY[:9], "about 4,1", *BODY, "trace,2"], r"'x', row 10: 'about 4'.*--missing.*row 51"),
        (["x,y", *BODY, "1.5,two"], "'y', row 41: 'two'"),
        (["x,y", *BODY * 9, "oops,1"], "'x', row 361"),
        (["x,y", *BODY, "806,39"], "Row 41 holds the totals"),
        (["x,y", *BODY, "806,39", ","], "Row 41 holds the totals.*--skip-footer 2"),
        (["x,y", *BODY * 9, "1.5"], "Line 362 .* 1 cell"),
        (["x,y", *BODY, "1,5,2"], "Line 42 .* 3 cell"),
        (["x,y", *BODY, '1.5,"2', *BODY], "Line 42 .* quote"),
        (["x,y", *(f"2024-02-{day},1" for day in range(20, 31))], "'x', row 11: '2024-02-30'"),
        (["x,y", *(f"{day}/01/2024,1" for day in range(13, 31)), "01/31/2024,1"], "'x', row 19"),
        (["x,y"], "no rows"),
        ([b""], "empty"),
        ([b"%PDF-1.7"], "format"),
        ([b"PK\x03\x04junk"], "no Excel workbook"),
        ([gzip.compress("\n".join(BODY).encode())[:-9]], "cut short"),
        ([b"PAR1\x15junk"], "damaged"),
        (['{"x": 1}', '{"x": '], "Line 2 .* no whole JSON object"),
        (["x" * (2**24 + 1)], "line longer than the limit"),
        ([",".join(f"c{j}" for j in range(20_001))], "limit is 20,000"),
    ],
)
def test_faults_are_named(file, lines, message):
    with pytest.raises(DensitasError, match=message):
        infer_schema(file(*lines))


def test_a_lone_column_needs_no_header(file):
    assert column(file(*"HTHH"), "x0") == list("HTHH")
    assert column(file(3.5, 2, 4), "x0") == [3.5, 2, 4]


def test_too_many_labels_are_refused():
    with pytest.raises(DensitasError, match="limit is 100,000"):
        infer_schema(pl.DataFrame({"x": np.arange(100_001)}), {"x": "categorical"})


def test_options_overrule_the_reader(file):
    assert len(read(file("x,y", *BODY, "Total,39"), skip_footer=0)) == 41
    assert len(read(file("x,y", *BODY), skip_footer=3)) == 37
    assert read(file("1,2", *BODY), header=True).frame.columns == ["1", "2"]
    assert read(file("a,b", "x,y", *BODY), skip_rows=1).frame.columns == ["x", "y"]
    assert column(file("x\nЮля\n".encode("cp1251")), encoding="cp1251") == ["Юля"]
    for options in ({"decimal": ";"}, {"encoding": "hex"}, {"seperator": ";"}, {"skip_rows": -1}, {"separator": ";;"}):
        with pytest.raises(DensitasError):
            read(file("x,y", *BODY), **options)


def test_what_lies_beyond_the_head_is_not_missed(file):
    body = [f"{10000 + i % 7},{i % 50},a" for i in range(30_000)]
    assert read(file("x,y,z", *body)).frame.dtypes == [pl.Int64, pl.Int64, pl.String]
    assert column(file("x,y,z", *body, "00501,1,a"))[-1] == "00501"
    assert column(file("x,y,z", *body, "10001,1.5,a"), "y")[-1] == 1.5
    assert column(file("x,y,z", *body, "10001,NA,a"), "y")[-1] is None
    assert column(file("x,y,z", *body, '10001,1,5" a', '10001,1,6" a'), "z")[-2:] == ['5" a', '6" a']
    assert len(read(file("x,y,z", *body, '10001,5",a', '10001,6",a'), verbatim=True)) == 30_002
    assert column(file("x,y,z", *body, '10001,1, "a"'), "z")[-1] == "a"
    assert column(file("\n".join(["x,y,z", *body, "10001,1,é", ""]).encode("cp1252")), "z")[-1] == "é"


def test_a_character_cut_by_the_end_of_the_sample_is_still_utf8(file, monkeypatch):
    monkeypatch.setattr("densitas.io.source._BYTES_FOR_THE_ENCODING", 9)
    assert column(file("x", "é", "é", "é")) == ["é"] * 3
    assert column(file("x", "a", "b", "c", "é")) == ["a", "b", "c", "é"]


def test_workbooks_keep_every_digit(tmp_path):
    pytest.importorskip("xlsxwriter")
    frame = pl.DataFrame({"x": [1.234567890123e-12, 0.1234567890123, 1.5], "code": ["007", "010", "200"]})
    frame.write_excel(tmp_path / "data.xlsx")
    assert read(tmp_path / "data.xlsx").interpreted().frame.equals(frame)


def test_a_fitted_spelling_settles_new_files_unless_they_speak_for_themselves(file):
    numbers = infer_schema(read(file(*COMMAS), decimal=","))
    for line, value in (("2,125;1", 2.125), ("2,125.5;1", 2125.5), ("2.5;1", 2.5)):
        assert numbers.encode(file("x;n", line))[0, 0] == value
    assert numbers.encode(file("x,n", "2.125,1"))[0, 0] == 2.125
    days = infer_schema(read(file(*SLASHES), date_order="dmy"))
    for cell in ("03/02/1970", "1970-02-03"):
        assert days.encode(file("n,x", f"1,{cell}"))[0, 0] == 33
    assert days.encode(file("n,x", "1,01/02/1970", "1,01/13/1970"))[:, 0].tolist() == [1, 12]


def test_the_schema_decides_how_new_columns_are_read(file):
    schema = infer_schema(
        read(file("Zip code,x", *(f"{z},{i}.5" for i in range(9) for z in ("007", "7", "A1"))), missing=-9)
    )
    assert_array_equal(schema.encode(file("X,zip_code", "-9.0,7", "1.5,007")), [[1, np.nan], [0, 1.5]])
    dose = infer_schema(file("x;n", *["0,5;a", "1,5;b"] * 9))
    assert dose.encode(file("x;n", "1,5;A", "0,50;B")).tolist() == [[1, 0], [0, 1]]


def test_new_data_in_another_unit_are_refused(file):
    kilos, plain = infer_schema(file("x", *(f"{i}.5 kg" for i in range(20)))), infer_schema(file("x,y", *BODY))
    assert kilos.encode(file("x", "3.5kg", "4.5 kg"))[:, 0].tolist() == [3.5, 4.5]
    with pytest.raises(DensitasError, match=r"'lb'.*'kg'"):
        kilos.encode(file("x", "3.5 lb"))
    with pytest.raises(DensitasError, match=r"'%'.*plain numbers"):
        plain.encode(file("x,y", "12%,1"))


def test_serial_dates_are_pointed_out(file):
    assert "serial dates" in infer_schema(file("date", *range(45000, 45300, 7))).notes[0]


def test_imputed_cells_are_written_as_their_column_is(file, tmp_path):
    path = file(*COMMAS, ";1")
    model = densitas.fit(read(path, decimal=","), candidates="independent", effort="quick")
    filled = model.impute(path)
    assert filled["x"][:9].to_list() == [line.split(";")[0] for line in COMMAS[1:]]
    write_batches([filled.with_columns(log_density=-1.5)], tmp_path / "out.csv")
    values = model.schema.encode(tmp_path / "out.csv")[:, 0]
    assert values[0] == 1.125
    assert 1 < values[-1] < 10


def test_a_batch_names_rows_of_the_whole_file(file):
    schema = infer_schema(file("x,y", *BODY))
    last = list(read_batches(file("x,y", *BODY, "oops,1"), 16))[-1]
    with pytest.raises(DensitasError, match="row 41"):
        schema.encode(last)


PIECES = [
    *",,;\t\n\n\n\r\" .-/:'#\0é",
    "1",
    "23",
    "0",
    "1,5",
    "NA",
    "x",
    "y",
    "2024-01-31",
    "1/2/24",
    "Total",
    "1e999",
    "true",
]


@quick
@given(st.binary(max_size=60) | st.lists(st.sampled_from(PIECES), max_size=50).map(lambda x: "".join(x).encode()))
def test_any_bytes_give_a_table_or_our_error(file, content):
    path = file(content)
    with suppress(DensitasError):
        table = read(path, verbatim=True)
        assert sum(map(len, read_batches(path, 3))) == len(table)
        assert len(infer_schema(path).encode(table)) == len(table)


@quick
@given(st.lists(st.text("=+-@'\t\r\n\",;a1é", min_size=1, max_size=6), min_size=1, max_size=6))
def test_any_text_that_we_write_reads_back(tmp_path, cells):
    frame = pl.DataFrame({"n": range(len(cells)), "=text": cells})
    write_batches([frame], tmp_path / "out.csv")
    assert read(tmp_path / "out.csv", verbatim=True).frame["=text"].to_list() == cells


WORDS = [
    "age",
    "pain",
    "day",
    " ",
    "<",
    ">=",
    "=",
    "!=",
    " in ",
    " and ",
    " between ",
    "1",
    "nan",
    "mild",
    *"\"',([\n\0",
    "2024-01-31",
    "1/2/24",
]
SCHEMA = infer_schema(
    pl.DataFrame(
        {"age": [1.5, 2, 7], "pain": ["mild", "none", "mild"], "day": [dt.date(2024, 1, d) for d in (1, 2, 9)]}
    )
)


@quick
@given(
    st.text(max_size=20)
    | st.tuples(st.sampled_from(["age ", "pain in ", "day > ", ""]), st.lists(st.sampled_from(WORDS), max_size=7)).map(
        lambda x: x[0] + "".join(x[1])
    )
)
def test_any_condition_gives_an_event_or_our_error(text):
    from densitas.table.events import boxes_of

    with suppress(DensitasError):
        assert boxes_of(SCHEMA, parse_conditions(SCHEMA, [text])).lower.shape[1] == 3


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("row", [5, 300, 60_000])
def test_a_leading_zero_is_kept_wherever_it_comes(tmp_path, separator, row):
    lines = [f"{i}.5{separator}{i % 17}" for i in range(60_001)]
    lines[row] = f"1.5{separator}07"
    (path := tmp_path / "codes.csv").write_text("\n".join([f"size{separator}code", *lines]))
    assert {"07", "7"} <= set(densitas.infer_schema(path)["code"].labels)


@pytest.mark.parametrize("place", [0, 1])
def test_a_comment_in_json_lines_is_named(tmp_path, place):
    lines = ['{"a": 1, "b": 2}', '{"a": 2, "b": 3}']
    lines.insert(place, "// exported on Monday")
    (path := tmp_path / "rows.jsonl").write_text("\n".join(lines))
    with pytest.raises(densitas.DensitasError, match=f"Line {place + 1} .* exported on Monday"):
        densitas.read(path)
