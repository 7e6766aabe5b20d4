"""Nothing that we write destroys anything, or runs in a spreadsheet."""

import csv
import json
import subprocess
import sys

import polars as pl
import pytest
from support import ROOT, run_cli

from densitas import DensitasError, read
from densitas.cli.common import check_output
from densitas.io.writing import write_batches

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
