"""Every example in the docs runs, with its assertions."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT, r_table

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PUBLIC_DATA = ("danishuni", "pbc", "penguins")  # the guides say where to get these


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    blocks = BLOCK.findall(page.read_text())
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name in PUBLIC_DATA:
        r_table(name).write_csv(tmp_path / f"{name}.csv")
    monkeypatch.chdir(tmp_path)
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}  # noqa: PTH120
    namespace = {}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.replace("\\\n", "").splitlines():
            if line.startswith("densitas "):
                result = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True, check=False)
                assert result.returncode == ("# exit status 1" in line), f"{line}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
