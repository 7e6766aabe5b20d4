"""Every example in a docstring runs, and every public function and query has one."""

import doctest
import inspect
import re
from functools import cache
from importlib import import_module

import matplotlib
import pytest
from support import ROOT

import densitas
from densitas.core.registry import REGISTERED

matplotlib.use("agg")
SOURCE = ROOT / "src"
MODULES = [
    ".".join(path.relative_to(SOURCE).with_suffix("").parts)
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
FUNCTIONS = [own for name in densitas.__all__ if inspect.isfunction(own := getattr(densitas, name))]
QUERIES = [
    own
    for name in densitas.Model.__dir__(object.__new__(densitas.Model))
    if name[0] != "_" and inspect.isfunction(own := getattr(densitas.Model, name, None))
]


@cache
def _usual_model(fit):
    return fit(densitas.example(), random_state=0)


@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name, tmp_path, monkeypatch):
    fit, registered = densitas.fit, dict(REGISTERED)

    def fit_once(data, **options):
        is_usual = options == {"random_state": 0} and densitas.example().equals(data)
        return _usual_model(fit) if is_usual else fit(data, **options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(densitas, "fit", fit_once)
    failed, attempted = doctest.testmod(import_module(name))
    for tag in set(REGISTERED) - set(registered):
        del REGISTERED[tag]
    assert attempted and not failed


@pytest.mark.parametrize("function", FUNCTIONS + QUERIES, ids=lambda own: own.__name__)
def test_help_is_enough_to_use_it(function):
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    assert ">>> " in text and ("Returns\n" in text or signature.return_annotation is None)
    assert [
        name for name in signature.parameters if name != "self" and not re.search(rf"^(\w+, )*{name}\b", text, re.M)
    ] == []
