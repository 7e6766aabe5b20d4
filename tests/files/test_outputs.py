"""Nothing that we write destroys anything, or runs in a spreadsheet."""

import csv
import datetime as dt
import gzip
import json
import os
import re
import shlex
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import polars as pl
import pytest
from support import ROOT, run_cli

from densitas import DensitasError, Independent, load, read
from densitas.cli.common import check_output
from densitas.io.writing import csv_bytes, write_batches

FRAME = pl.DataFrame({"x": [1.5, None, -2.0], "label": ["=1+1", "@home", "-5,3"]})


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.jsonl", "out.parquet"])
def test_batches_make_one_file_that_reads_back(tmp_path, name):
    assert write_batches(iter([FRAME, FRAME]), tmp_path / name) == 6
    assert read(tmp_path / name).interpreted().frame.equals(pl.concat([FRAME, FRAME]))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_formulas_are_written_as_text(tmp_path):
    write_batches([FRAME], tmp_path / "out.csv")
    rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert [row[1] for row in rows] == ["label", "'=1+1", "'@home", "-5,3"]


def test_the_gaps_of_a_lone_column_keep_their_rows(tmp_path):
    write_batches([FRAME.select("x")], tmp_path / "out.csv")
    assert read(tmp_path / "out.csv").typed("x").to_list() == [1.5, None, -2]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_interrupt_leaves_the_earlier_file(tmp_path, name):
    def interrupted():
        yield from [FRAME] * 3
        raise KeyboardInterrupt

    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_batches(interrupted(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("name, batches", [("out.csv", 1), ("out.parquet", 1), ("out.parquet", 3)])
def test_a_full_disk_leaves_the_earlier_file(tmp_path, name, batches):
    resource = pytest.importorskip("resource")
    (tmp_path / name).write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(DensitasError, match="Cannot write"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
            write_batches([pl.DataFrame({"x": range(100_000)})] * batches, tmp_path / name)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_an_input_is_never_an_output_under_any_name(tmp_path):
    (data := tmp_path / "data.csv").write_text("x\n1\n")
    (tmp_path / "soft.csv").symlink_to(data)
    (tmp_path / "hard.csv").hardlink_to(data)
    for name in ("data.csv", "soft.csv", "hard.csv"):
        with pytest.raises(DensitasError, match="also an input"):
            check_output(tmp_path / name, data)
    with pytest.raises(DensitasError, match="also an input"):
        check_output(tmp_path / "new", tmp_path / "new")


def test_a_closed_pipe_is_quiet():
    model = ROOT / "tests/files/models/normal.densitas"
    command = [sys.executable, "-m", "densitas", "sample", model, "-n", "200000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "x\n"
        process.stdout.close()
        assert [line for line in process.stderr if "Compiling" not in line] == []


def test_commands_share_the_reader_and_its_options():
    text = "Title\n\nx;won;tried\n1,250;1;1.000\n2,750;20;2.000\n-9;9;1.500\n"
    estimate = run_cli(
        "estimate",
        "-",
        "--column",
        "x",
        "--family",
        "normal",
        "--decimal",
        ",",
        "--missing",
        "-9",
        "--json",
        stdin=text,
    )
    assert json.loads(estimate.stdout)["params"] == {"mean": 2, "sd": 0.75}
    assert "decimal comma" in estimate.stderr
    rates = run_cli("rates", "-", "--successes", "won", "--trials", "tried", "--decimal", ",", stdin=text)
    assert rates.stdout.splitlines()[1].startswith('"1,250",1,1.000,0.00')


def test_help_imports_no_numerical_library():
    script = "import sys, densitas.cli; print({'numpy', 'polars', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


NORMAL = ROOT / "tests/files/models/normal.densitas"
on_posix = pytest.mark.skipif(os.name != "posix", reason="it needs a POSIX shell or file system")


def shell(line, folder):
    line = line.replace("densitas ", f"{shlex.quote(sys.executable)} -m densitas ", 1).replace("MODEL", str(NORMAL))
    return subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True, check=False)


def test_json_is_one_array_and_a_packed_parquet_file_is_gzip(tmp_path):
    write_batches([FRAME.clear(), FRAME, FRAME], tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == FRAME.to_dicts() * 2
    write_batches([FRAME], tmp_path / "out.parquet.gz")
    assert pl.read_parquet(gzip.decompress((tmp_path / "out.parquet.gz").read_bytes())).equals(FRAME)


def test_batches_of_different_types_keep_their_meaning_in_parquet(tmp_path):
    days = pl.DataFrame({"day": [dt.date(2024, 1, 31)], "n": [1]})
    write_batches([pl.DataFrame({"day": pl.Series([None], dtype=pl.String), "n": [0.5]}), days], tmp_path / "t.parquet")
    assert pl.read_parquet(tmp_path / "t.parquet").rows() == [(None, 0.5), (dt.date(2024, 1, 31), 1)]


@pytest.mark.parametrize("name", ["data.csv", "notes.densitas", "archive.zip"])
def test_a_model_replaces_only_a_model(tmp_path, name):
    model, path = load(NORMAL), tmp_path / name
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.csv", "x\n1\n")
    content = path.read_bytes() if name == "archive.zip" else b"x\n1\n"
    path.write_bytes(content)
    for save in (model.save, lambda path: check_output(path, is_model=True)):
        with pytest.raises(DensitasError, match=f"{name} is not a model file"):
            save(path)
    assert path.read_bytes() == content
    for earlier in (b"", NORMAL.read_bytes(), NORMAL.read_bytes()[:100]):
        path.write_bytes(earlier)
        model.save(path)
        assert load(path).rows == model.rows
    with pytest.raises(DensitasError, match="is a model file"):
        check_output(path)


def test_saving_says_when_the_file_holds_rows(tmp_path):
    with pytest.warns(UserWarning, match=r"holds \d+ training rows"):
        load(NORMAL.with_stem("kernel")).save(tmp_path / "kernel.densitas")
    with warnings.catch_warnings(action="error"):
        load(NORMAL.with_stem("mixture")).save(tmp_path / "mixture.densitas")


@on_posix
@pytest.mark.parametrize("output", ["/dev/stdout", "/dev/fd/1", "-"])
def test_standard_output_is_appended_to(tmp_path, output):
    shell(f"echo earlier > log; {{ densitas sample MODEL -n 1 -o {output}; echo later; }} >> log", tmp_path)
    lines = (tmp_path / "log").read_text().splitlines()
    assert (lines[:2], lines[3:]) == (["earlier", "x"], ["later"])
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


@on_posix
def test_a_model_can_go_through_a_pipe(tmp_path):
    (tmp_path / "t.csv").write_text("city\n" + "Oslo\nLima\n" * 20)
    shell("densitas fit t.csv --candidates independent -o /dev/stdout >> m", tmp_path)
    assert "Lima" in shell("cat m | densitas show /dev/stdin", tmp_path).stdout


@on_posix
@pytest.mark.parametrize("redirection", [">&-", *["> /dev/full"] * Path("/dev/full").exists()])
def test_output_that_cannot_be_written_is_an_error(tmp_path, redirection):
    result = shell(f"densitas show MODEL {redirection}", tmp_path)
    assert (result.returncode, result.stderr[:38]) == (2, "Error: Cannot write to standard output")


def test_a_pipe_gets_utf8_under_any_code_page(tmp_path):
    (tmp_path / "t.csv").write_text("city\n" + "Łódź\nKöln\n" * 20, "utf-8")
    command = [sys.executable, "-m", "densitas", "fit", "t.csv", "--candidates", "independent", "--json"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert json.loads(done.stdout.decode())["schema"][0]["details"] == "'Köln', 'Łódź'"


@on_posix
@pytest.mark.parametrize("earlier", ["short", "long" * 100])
def test_replacing_a_file_is_like_overwriting_it(tmp_path, earlier):
    (path := tmp_path / ("n" * 245 + ".csv")).write_text(earlier)
    path.chmod(0o640)
    (tmp_path / "link").hardlink_to(path)

    def watched():
        assert all(not entry.stat().st_mode & 0o007 for entry in tmp_path.iterdir())
        yield FRAME

    for name in ("link", path.name):
        write_batches(watched(), path)
        assert (tmp_path / name).read_text() == b"".join(csv_bytes(FRAME)).decode()
        assert path.stat().st_mode & 0o777 == 0o640
        (tmp_path / "link").unlink(missing_ok=True)


DAYS = [dt.datetime(2024, 1 + i % 9, 1 + i * 5 % 28, 9 + i % 8, 30) for i in range(40)]
AMOUNTS = [1000 + 37.5 * i for i in range(40)]


@pytest.mark.parametrize(
    "cells, form",
    [
        ([f"{x:.2f}" for x in AMOUNTS], r"\d{4}\.\d\d"),
        ([f"${x:,.2f}" for x in AMOUNTS], r"\$1,\d{3}\.\d\d"),
        ([f"{x:,.2f} €".translate(str.maketrans(",.", ".,")) for x in AMOUNTS], r"1\.\d{3},\d\d €"),
        ([f"({x:.2f})" for x in AMOUNTS], r"\(\d{4}\.\d\d\)"),
        ([f"{x / 50:.1f}%" for x in AMOUNTS], r"\d\d\.\d%"),
        ([f"{x / 50:.1f} kg" for x in AMOUNTS], r"\d\d\.\d kg"),
        ([f"{i * 7 % 41}.0" for i in range(40)], r"\d+\.0"),
        ([f"{day:%d/%m/%Y}" for day in DAYS], r"\d\d/0\d/2024"),
        ([f"{day.month}/{day.day}/24" for day in DAYS], r"\d/[1-9]\d?/24"),
        ([f"{day:%d %b %Y}" for day in DAYS], r"\d\d [A-Z][a-z]{2} 2024"),
        ([f"{day:%Y-%m-%dT%H:%M}" for day in DAYS], r"2024-0\d-\d\dT\d\d:30"),
        ([f"{day:%Y-%m-%dT%H:%M:%SZ}" for day in DAYS], r"2024-0\d-\d\dT\d\d:30:00Z"),
        ([f"{day:%m/%d/%Y %I:%M %p}" for day in DAYS], r"0\d/\d\d/2024 \d\d:30 [AP]M"),
        (["TRUE", "TRUE", "FALSE"] * 13, "TRUE"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_an_imputed_value_is_spelt_as_its_column_is(tmp_path, cells, form):
    frame = pl.DataFrame({"x": [*cells, None], "arm": ["a", "b"] * 20 + ["a"] * (len(cells) - 39)})
    frame.write_csv(path := tmp_path / "t.csv")
    model = Independent().fit(path).distribution_
    filled = model.impute(path)
    assert filled["x"][:-1].to_list() == cells
    assert re.fullmatch(form, filled["x"][-1])
    write_batches([filled], tmp_path / "out.csv")
    typical = model.schema["x"].encode(pl.Series("x", model.predict(path, "x").tolist()))[-1]
    assert model.schema.encode(tmp_path / "out.csv")[-1, 0] == typical


@pytest.mark.parametrize("command", [["score"], ["impute", "--interval", "0.9"], ["predict", "--target", "x"]])
def test_csv_to_parquet_keeps_numbers_as_numbers(tmp_path, command):
    text = "x;n;day;zip;phone\n1,5;3;31.01.2024;02134;+4712345678\nNA;4;;10001;+4787654321\n"
    result = run_cli(command[0], NORMAL, "-", *command[1:], "-o", tmp_path / "out.parquet", stdin=text)
    assert result.returncode == 0, result.stderr
    frame = pl.read_parquet(tmp_path / "out.parquet")
    assert frame.row(0)[:5] == (1.5, 3, dt.date(2024, 1, 31), "02134", "+4712345678")
    assert all(dtype.is_float() for dtype in frame.dtypes[5:])


def test_an_empty_row_keeps_its_place_among_rates():
    lines = ["won,tried", "1,10", "5,20", "3,9"]
    plain, padded = (
        run_cli("rates", "-", "--successes", "won", "--trials", "tried", stdin="\n".join(rows)).stdout.splitlines()
        for rows in (lines, [*lines[:2], ",", *lines[2:]])
    )
    assert set(padded.pop(2)) == {","}
    assert pl.read_csv("\n".join(padded).encode())["rate"].to_list() == pytest.approx(
        pl.read_csv("\n".join(plain).encode())["rate"].to_list()
    )
