"""Whole commands on a large file, start-up included, beside scripts that do the same with pandas and scikit-learn."""

import compileall
import io
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import densitas
from benchmarks.harness import Job
from benchmarks.tables import blanked, clusters

ROWS, TRAINING_ROWS = 200_000, 10_000
FIT = """
import pickle, sys, pandas
from sklearn.ensemble import RandomForestRegressor
rows = pandas.read_csv(sys.argv[1])
forest = lambda: RandomForestRegressor(max_features="sqrt", min_samples_leaf=5, n_jobs=-1)
forests = {name: forest().fit(rows.drop(columns=name), rows[name]) for name in rows}
pickle.dump(forests, open("peer.pickle", "wb"))
"""
LOAD = (
    "import pickle, sys, pandas; forests = pickle.load(open('peer.pickle', 'rb')); rows = pandas.read_csv(sys.argv[1])"
)
PREDICT = LOAD + "; rows.assign(x0_predicted=forests['x0'].predict(rows.drop(columns='x0'))).to_csv(sys.stdout)"
IMPUTE = f"""
{LOAD}
filled = rows.fillna(rows.median())
for name in list(rows) * 4:
    filled.loc[rows[name].isna(), name] = forests[name].predict(filled[rows[name].isna()].drop(columns=name))
filled.to_csv(sys.stdout, index=False)
"""
SCRIPT = "a script with forests"


class Shell:
    """Runs commands in one folder, and gives what they print."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def python(self, *arguments: object) -> Callable[[], str]:
        command = [sys.executable, *map(str, arguments)]
        return lambda: subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=True).stdout

    def ours(self, *arguments: object) -> Callable[[], str]:
        return self.python("-m", "densitas", *arguments)

    def peer(self, script: str, *arguments: object) -> Callable[[], str]:
        return self.python("-c", script, *arguments)

    def saved(self, name: str, frame: pd.DataFrame) -> str:
        frame.to_csv(self.folder / name, index=False)
        return name


def jobs() -> Iterator[Job]:
    compileall.compile_dir(Path(densitas.__file__).parent, quiet=1)  # as installing does, and did for the peers
    frame = pd.DataFrame(clusters(ROWS + TRAINING_ROWS, 6, 4)).add_prefix("x")
    train, test = frame[ROWS:], frame[:ROWS]

    def is_as_near(ours: str, peer: str, truth: pd.DataFrame) -> bool:
        errors = [np.abs(pd.read_csv(io.StringIO(own))[list(truth)] - truth).to_numpy().mean() for own in (ours, peer)]
        return errors[0] < 1.05 * errors[1]

    with tempfile.TemporaryDirectory() as folder:
        shell, target = Shell(folder), pd.DataFrame({"x0_predicted": test.x0})
        names = (
            shell.saved("train.csv", train),
            shell.saved("rows.csv", test),
            shell.saved("holes.csv", blanked(test, 0.1)),
        )
        fits = shell.ours("fit", names[0], "-o", "model"), shell.peer(FIT, names[0])
        predictions = shell.ours("predict", "model", names[1], "--target", "x0"), shell.peer(PREDICT, names[1])
        yield Job(
            f"`densitas fit`: {TRAINING_ROWS:,} x 6",
            fits[0],
            SCRIPT,
            fits[1],
            lambda *_: is_as_near(predictions[0](), predictions[1](), target),
        )
        if not (shell.folder / "model").exists():  # that job was left out, but the others need its models
            fits[0](), fits[1]()
        yield Job(
            f"`densitas predict`, ours with intervals: {ROWS:,} x 6",
            predictions[0],
            SCRIPT,
            predictions[1],
            lambda a, b: is_as_near(a, b, target),
        )
        yield Job(
            f"`densitas impute`, 10% missing: {ROWS:,} x 6",
            shell.ours("impute", "model", names[2]),
            SCRIPT,
            shell.peer(IMPUTE, names[2]),
            lambda a, b: is_as_near(a, b, test),
        )
