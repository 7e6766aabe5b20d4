"""Whole commands, start-up included, beside scripts that do the same with pandas and scikit-learn."""

import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import Job
from benchmarks.tables import clusters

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


def jobs() -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments: object) -> Callable[[], str]:
            command = [sys.executable, *map(str, arguments)]
            return lambda: subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout

        def ours(*arguments: object) -> Callable[[], str]:
            return python("-m", "densitas", *arguments)

        def table(output: str) -> pd.DataFrame:
            return pd.read_csv(io.StringIO(output))

        def same_scores(ours: str, peer: str) -> bool:
            return table(ours).log_density.mean() > table(peer).log_density.mean() - 0.3

        yield Job(
            "`densitas --help`",
            ours("--help"),
            "importing scikit-learn",
            python("-c", "import sklearn.base"),
            lambda a, _: "fit" in a,
            3,
        )
        for rows in (500, 200_000):
            name, script = f"{rows}.csv", "a scikit-learn script"
            pd.DataFrame(clusters(rows, 6, 4)).add_prefix("x").to_csv(f"{folder}/{name}", index=False)
            scores = ours("score", "model", name), python("-c", SCORE, name)
            yield Job(
                f"`densitas fit`, mixtures only: {rows:,} x 6",
                ours("fit", name, "-o", "model", "--candidates", "mixture"),
                script,
                python("-c", FIT, name),
                lambda *_, scores=scores: same_scores(scores[0](), scores[1]()),
            )
            yield Job(f"`densitas score`: {rows:,} x 6", scores[0], script, scores[1], same_scores)
            yield Job(
                f"`densitas sample`: {rows:,} x 6",
                ours("sample", "model", "-n", rows),
                script,
                python("-c", SAMPLE, rows),
                lambda a, b: np.allclose(table(a).std(), table(b).std(), rtol=0.2),
            )
            yield Job(
                f"`densitas estimate`, logistic: {rows:,} values",
                ours("estimate", name, "--column", "x0", "--family", "logistic", "--json"),
                "a SciPy script",
                python("-c", ESTIMATE, name),
                lambda a, b: any(abs(float(x) / float(b) - 1) < 1e-3 for x in re.findall(r"\d+\.\d+", a)),
            )
        query = ours("query", "model", "x0 > 1")
        yield Job("`densitas query`", query, script, python("-c", QUERY), lambda a, b: abs(float(a) - float(b)) < 0.01)
