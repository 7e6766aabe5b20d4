"""Helpers that tests share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def shared(relative):
    """A path under the shared data, skipping the test where there is none."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"{relative} is not available")
    return path


def run_cli(*arguments, cwd=None, stdin=None):
    command = [sys.executable, "-m", "densitas", *map(str, arguments)]
    environment = os.environ | {"PYTHONWARNINGS": "error::RuntimeWarning"}
    return subprocess.run(command, cwd=cwd, input=stdin, env=environment, capture_output=True, text=True, check=False)
