"""The estimators that the contract suite runs over. A new model joins by a line in a file under subjects/."""

from functools import cache
from importlib import import_module
from pathlib import Path

SUBJECTS = {
    name: subject
    for path in sorted(Path(__file__).with_name("subjects").glob("*.py"))
    for name, subject in import_module(f"contract.subjects.{path.stem}").SUBJECTS.items()
}


@cache
def fitted(name):
    return SUBJECTS[name].fit(SUBJECTS[name].data())
