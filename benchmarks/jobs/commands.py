"""Whole commands, start-up included, beside scripts that do the same with pandas and scikit-learn."""

import compileall
import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import densitas
from benchmarks.harness import Job
from benchmarks.tables import blanked, clusters, stream

FIT = """
import pickle, sys, pandas
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
rows = pandas.read_csv(sys.argv[1])
search = GridSearchCV(GaussianMixture(random_state=0), {"n_components": [1, 2, 4, 8, 16, 32]}, cv=4).fit(rows)
pickle.dump(search.best_estimator_, open("peer.pickle", "wb"))
"""
LOAD = "import pickle, sys, pandas; model = pickle.load(open('peer.pickle', 'rb')); "
SCORE = (
    LOAD + "rows = pandas.read_csv(sys.argv[1]); rows.assign(log_density=model.score_samples(rows)).to_csv(sys.stdout)"
)
SAMPLE = LOAD + "pandas.DataFrame(model.sample(int(sys.argv[1]))[0]).to_csv(sys.stdout, index=False)"
QUERY = LOAD + "print((model.sample(1_000_000)[0][:, 0] > 1).mean())"
ESTIMATE = "import sys, pandas; from scipy import stats; print(stats.logistic.fit(pandas.read_csv(sys.argv[1]).x0)[1])"

FIT_IMPUTER = """
import pickle, sys, pandas
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer
from sklearn.impute import IterativeImputer
rows = pandas.read_csv(sys.argv[1])[:5000]
forest = RandomForestRegressor(40, min_samples_leaf=5, random_state=0).fit(rows.drop(columns="x0"), rows.x0)
pickle.dump((IterativeImputer().fit(rows).set_output(transform="pandas"), forest), open("peer.pickle", "wb"))
"""
IMPUTE = LOAD + "model[0].transform(pandas.read_csv(sys.argv[1])).to_csv(sys.stdout, index=False)"
PREDICT = (
    LOAD + "rows = pandas.read_csv(sys.argv[1]); "
    "rows.assign(x0_predicted=model[1].predict(rows.drop(columns='x0'))).to_csv(sys.stdout)"
)
RATES = """
import sys, numpy, pandas
from scipy import optimize, stats
rows = pandas.read_csv(sys.argv[1])
found = optimize.minimize(lambda p: -stats.betabinom.logpmf(rows.won, rows.tried, *numpy.exp(p)).mean(), [0.0, 0.0])
a, b = numpy.exp(found.x)
posterior = stats.beta(a + rows.won, b + rows.tried - rows.won)
rows["rate"], rows["low"], rows["high"] = posterior.mean(), *posterior.interval(0.95)
rows.to_csv(sys.stdout)
"""
COMPARE = """
import sys, pandas
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
rows, folds = pandas.read_csv(sys.argv[1]), KFold(10, shuffle=True, random_state=0)
models = RidgeCV(), RandomForestRegressor(random_state=0)
print(max(cross_val_score(model, rows.drop(columns="x0"), rows.x0, cv=folds).mean() for model in models))
"""
SCRIPT = "a scikit-learn script"


def table(output: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(output))


def same_scores(ours: str, peer: str) -> bool:
    return table(ours).log_density.mean() > table(peer).log_density.mean() - 0.3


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


def on_a_table(shell: Shell, rows: int) -> Iterator[Job]:
    frame, size = pd.DataFrame(clusters(rows, 6, 4)).add_prefix("x"), f"{rows:,} x 6"
    name, ours, peer = shell.saved("rows.csv", frame), shell.ours, shell.peer
    scores = ours("score", "model", name), peer(SCORE, name)
    fits = ours("fit", name, "-o", "model", "--candidates", "mixture"), peer(FIT, name)
    yield Job(
        f"`densitas fit`, mixtures only: {size}",
        fits[0],
        SCRIPT,
        fits[1],
        lambda *_: same_scores(*(run() for run in scores)),
    )
    if not (shell.folder / "model").exists():  # that job was left out, but the others need its models
        fits[0](), fits[1]()
    yield Job(f"`densitas score`: {size}", scores[0], SCRIPT, scores[1], same_scores)
    yield Job(
        f"`densitas sample`: {size}",
        ours("sample", "model", "-n", rows),
        SCRIPT,
        peer(SAMPLE, rows),
        lambda a, b: np.allclose(table(a).std(), table(b).std(), rtol=0.2),
    )
    if rows < 1000:
        query = ours("query", "model", "x0 > 1")
        yield Job("`densitas query`", query, SCRIPT, peer(QUERY), lambda a, b: abs(float(a) - float(b)) < 0.05)
        shown = ours("show", "model"), peer(LOAD + "print(model)")
        yield Job("`densitas show`", shown[0], SCRIPT, shown[1], lambda a, b: "mixture" in a and "Mixture" in b)

    def error(output: str, truth: pd.DataFrame) -> float:
        return float(np.abs(table(output)[list(truth)] - truth).to_numpy().mean())

    peer(FIT_IMPUTER, name)()
    holes, target = shell.saved("holes.csv", blanked(frame, 0.1)), pd.DataFrame({"x0_predicted": frame.x0})
    yield Job(
        f"`densitas impute`, 10% gaps: {size}",
        ours("impute", "model", holes),
        "a script with a linear IterativeImputer",
        peer(IMPUTE, holes),
        lambda a, b: error(a, frame) < 1.02 * error(b, frame),
    )
    yield Job(
        f"`densitas predict`, with intervals: {size}",
        ours("predict", "model", name, "--target", "x0"),
        "a script with a forest, without intervals",
        peer(PREDICT, name),
        lambda a, b: error(a, target) < 1.5 * error(b, target),  # the forest has seen up to all of these rows
    )
    yield Job(
        f"`densitas estimate`, logistic: {rows:,} values",
        ours("estimate", name, "--column", "x0", "--family", "logistic", "--json"),
        "a SciPy script",
        peer(ESTIMATE, name),
        lambda a, b: abs(json.loads(a)["params"]["scale"] / float(b) - 1) < 1e-3,
    )
    rng = stream(rows)
    tried = rng.integers(1, 300, rows)
    counts = shell.saved(
        "counts.csv", pd.DataFrame({"won": rng.binomial(tried, rng.beta(3, 30, rows)), "tried": tried})
    )
    yield Job(
        f"`densitas rates`: {rows:,} groups",
        ours("rates", counts, "--successes", "won", "--trials", "tried"),
        "a SciPy script",
        peer(RATES, counts),
        lambda a, b: np.allclose(table(a).rate, table(b).rate, atol=5e-3),
    )


def comparing(shell: Shell, rows: int) -> Job:
    name = shell.saved("rows.csv", pd.DataFrame(clusters(rows, 6, 4)).add_prefix("x"))
    return Job(
        f"`densitas compare`, linear and forest: {rows:,} x 6",
        shell.ours("compare", name, "--target", "x0", "--model", "linear,forest", "--json"),
        SCRIPT,
        shell.peer(COMPARE, name),
        lambda a, b: abs(json.loads(a)["table"][0]["mean"] - float(b)) < 0.01,
        1,
    )


def jobs() -> Iterator[Job]:
    compileall.compile_dir(Path(densitas.__file__).parent, quiet=1)  # as installing does, and did for the peers
    with tempfile.TemporaryDirectory() as folder:
        shell = Shell(folder)
        helped, imported = shell.ours("--help"), shell.peer("import sklearn.base")
        yield Job("`densitas --help`", helped, "importing scikit-learn", imported, lambda a, _: "fit" in a, 3)
        for rows in (500, 200_000):
            yield from on_a_table(shell, rows)
            (shell.folder / "model").unlink()
        yield comparing(shell, 500)
        yield comparing(shell, 5000)
