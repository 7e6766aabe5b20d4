"""The whole design cycle, beside the peers' work that it replaces: two mixtures, a KDE and a forest for each column."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from stepmix.stepmix import StepMix
from stepmix.utils import get_mixed_descriptor

import densitas
from benchmarks.harness import Job
from benchmarks.tables import mixed


def glued(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """Returns the best held-out score of the three density models, in the data's units."""
    numbers = list(train.select_dtypes("number"))
    labels = [name for name in train if name not in numbers]
    both = pd.concat([train, test], ignore_index=True)
    both[labels] = both[labels].apply(lambda column: column.factorize()[0])
    both[numbers] = (both[numbers] - train[numbers].mean()) / train[numbers].std()
    rows, cut = len(train), len(train) * 3 // 4
    sizes = [size for size in (1, 2, 4, 8, 16, 32) if 10 * size < cut]

    def chosen(models: list, data: np.ndarray) -> float:
        best = max(models, key=lambda model: model.fit(data[:cut]).score(data[cut:rows]))
        return best.fit(data[:rows]).score(data[rows:])

    plain = both[numbers].to_numpy()
    alone = sum(np.log(test[name].map(train[name].value_counts(normalize=True))).mean() for name in labels)
    gaussian = chosen([GaussianMixture(size, random_state=0) for size in sizes], plain)
    search = GridSearchCV(KernelDensity(), {"bandwidth": np.geomspace(0.05, 1, 8)}, cv=3).fit(plain[: min(rows, 3000)])
    kernel = search.best_estimator_.fit(plain[:rows]).score(plain[rows:]) / len(test)
    coded, measurement = get_mixed_descriptor(both, continuous=numbers, categorical=labels)
    options = {"measurement": measurement, "max_iter": 60, "random_state": 0, "progress_bar": 0}
    latent = chosen([StepMix(size, **options) for size in sizes[1:]], coded)
    for name in train:
        forest = RandomForestRegressor if name in numbers else RandomForestClassifier
        forest(40, max_features=0.5, min_samples_leaf=2, random_state=0).fit(
            both.drop(columns=name)[:rows], both[name][:rows]
        )
    return max(gaussian + alone, kernel + alone, latent) - np.log(train[numbers].std()).sum()


def cycle(rows: int) -> Job:
    frame = mixed(rows * 3 // 2, numbers=7, labels=4, seed=rows)
    train, test = frame[:rows], frame[rows:]
    return Job(
        f"The default fit: {rows:,} x 11",
        lambda: densitas.fit(train, random_state=0).logpdf(test).mean(),
        "scikit-learn and StepMix",
        lambda: glued(train, test),
        lambda ours, peer: ours > peer,
        1,
    )


def jobs() -> Iterator[Job]:
    return map(cycle, (300, 1500, 10_000))
