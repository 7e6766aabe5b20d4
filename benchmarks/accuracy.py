"""The default model's answers beside counting and trees: `python -m benchmarks.accuracy FOLDER TABLE ...`."""

import sys
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from sklearn.ensemble import IsolationForest, RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestNeighbors

import densitas
from benchmarks.real import coded, numbers_of, print_table, tables

MOST_ROWS, MOST_ASKED, PREDICTED_COLUMNS, DRAWS = 9000, 1000, 6, 100_000


def group_means(rows: pd.DataFrame, train: pd.DataFrame) -> np.ndarray:
    """Of each standardised number and each column's commonest label, by each column's halves or common labels."""
    numbers, outcomes, groups = numbers_of(train), [], []
    for name in train:
        if name in numbers:
            outcomes.append((rows[name] - train[name].mean()) / train[name].std())
            groups += [rows[name] > train[name].median(), rows[name] <= train[name].median()]
        else:
            common = train[name].value_counts(normalize=True)
            outcomes.append((rows[name] == common.index[0]) / np.sqrt(common.iloc[0] * (1 - common.iloc[0])))
            groups += [rows[name] == label for label in common.index[:4][common[:4] > 0.03]]
    members = np.array(groups, float)
    return members @ np.array(outcomes, float).T / members.sum(1, keepdims=True)


def loss(train: pd.DataFrame, truth: pd.Series, guess: np.ndarray) -> float:
    """The absolute error, or the share of wrong labels, over that of the median or the mode."""
    if truth.name in numbers_of(train):
        return np.abs(truth - guess.astype(float)).mean() / np.abs(truth - train[truth.name].median()).mean()
    return (truth != guess).mean() / max((truth != train[truth.name].mode()[0]).mean(), 0.01)


def boosted(train: pd.DataFrame, rows: pd.DataFrame, name: str) -> np.ndarray:
    inputs, cut = coded(train, train).drop(columns=name).to_numpy(), len(train) * 4 // 5
    options = {"n_estimators": 500, "learning_rate": 0.05, "verbose": -1}
    learner = LGBMRegressor(objective="l1", **options) if name in numbers_of(train) else LGBMClassifier(**options)
    is_known = (
        np.ones(len(train), bool) if name in numbers_of(train) else train[name].isin(train[name][:cut]).to_numpy()
    )
    held_out = [(inputs[cut:][is_known[cut:]], train[name][cut:][is_known[cut:]])]
    learner.fit(inputs[:cut], train[name][:cut], eval_set=held_out, callbacks=[early_stopping(20, verbose=False)])
    return learner.predict(coded(rows, train).drop(columns=name).to_numpy())


def by_forests(train: pd.DataFrame, holes: pd.DataFrame) -> pd.DataFrame:
    """missForest's method: a forest for each column, and four rounds."""
    known, numbers = coded(train, train), numbers_of(train)
    current, filled = coded(holes, train).fillna(known.median().round()), holes.copy()
    forests = {
        name: (RandomForestRegressor if name in numbers else RandomForestClassifier)(
            50, max_features="sqrt", min_samples_leaf=3, random_state=0
        ).fit(known.drop(columns=name), known[name])
        for name in train
    }
    for name in list(train) * 4:
        rows = holes[name].isna()
        current.loc[rows, name] = guess = forests[name].predict(current[rows].drop(columns=name))
        filled.loc[rows, name] = guess if name in numbers else np.array(sorted(set(train[name])))[guess.astype(int)]
    return filled


def swapped_values(model: densitas.Model, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    rng, swapped = np.random.default_rng(0), test.copy()
    places = rng.integers(test.shape[1], size=len(test))
    for j, name in enumerate(test):
        swapped.loc[places == j, name] = rng.choice(test[name], (places == j).sum())
    rows = pd.concat([test, swapped[(swapped != test).any(axis=1)]], ignore_index=True)
    known, asked = (coded(own, train) / coded(train, train).std() for own in (train, rows))
    peers = (
        NearestNeighbors().fit(known).kneighbors(asked)[0].mean(1),
        -IsolationForest(random_state=0).fit(known).score_samples(asked),
    )
    ours, *others = (roc_auc_score(rows.index >= len(test), own) for own in (model.explain(rows).max(axis=1), *peers))
    return {"swapped values": ours, "best peer": max(others)}


def judged(table: pd.DataFrame) -> dict[str, float]:
    table = table[:MOST_ROWS]
    train, test = table[: len(table) * 2 // 3], table[len(table) * 2 // 3 :].reset_index(drop=True)
    test = test[coded(test, train).notna().all(axis=1)].reset_index(drop=True)
    model, some = densitas.fit(train, random_state=0), test[:MOST_ASKED]
    draws = model.sample(DRAWS, random_state=0)
    ours, counted = (np.nanmean((group_means(own, train) - group_means(test, train)) ** 2) for own in (draws, train))
    both = coded(pd.concat([test, draws[: len(test)]], ignore_index=True), train).to_numpy()
    is_drawn = np.arange(len(both)) >= len(test)
    detected = cross_val_score(LGBMClassifier(n_estimators=60, verbose=-1), both, is_drawn, cv=3, scoring="roc_auc")
    names = [name for name in train if name in numbers_of(train) or train[name].nunique() <= 8]
    names = names[:: -(-len(names) // PREDICTED_COLUMNS)]
    predicted = [
        (loss(train, some[x], model.predict(some, x)), loss(train, some[x], boosted(train, some, x))) for x in names
    ]
    is_hole = pd.DataFrame(np.random.default_rng(0).random(some.shape) < 0.2, columns=some.columns)
    imputed = [
        np.mean(
            [
                loss(train, some[x][is_hole[x]], filled[x][is_hole[x]].to_numpy())
                for x in train
                if is_hole[x].any() and some[x][is_hole[x]].nunique() > 1
            ]
        )
        for filled in (model.impute(some.mask(is_hole)), by_forests(train, some.mask(is_hole)))
    ]
    return {
        "group means": np.sqrt(ours / counted),
        "prediction": np.divide(*np.mean(predicted, axis=0)),
        "imputation": np.divide(*imputed),
        "detection": detected.mean(),
    } | swapped_values(model, train, some[: MOST_ASKED // 2])


warnings.simplefilter("ignore")
print_table({name: judged(table) for name, table in tables(sys.argv[1], sys.argv[2:])})
