"""AUROC of `anomaly_score`: `python -m benchmarks.anomalies FOLDER`, on .npz files with the rows X and the flags y."""

import sys
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import densitas
from benchmarks.real import print_table

found = {}
for path in sorted(Path(sys.argv[1]).glob("*.npz")):
    rows, is_odd = np.load(path)["X"], np.load(path)["y"].astype(bool)
    half = np.flatnonzero(~is_odd)[: (~is_odd).sum() // 2]
    rest, everything = np.setdiff1d(np.arange(len(rows)), half), np.arange(len(rows))
    for setting, fitted, scored, neighbours in (("clean", half, rest, 5), ("dirty", everything, everything, 50)):
        train, test, scaler = rows[fitted], rows[scored], StandardScaler().fit(rows[fitted])
        distances = (
            NearestNeighbors(n_neighbors=neighbours).fit(scaler.transform(train)).kneighbors(scaler.transform(test))[0]
        )
        scores = {
            "densitas": densitas.fit(train, random_state=0).anomaly_score(test),
            "k-NN": distances.mean(1),
            "isolation forest": -IsolationForest(random_state=0).fit(train).score_samples(test),
        }
        areas = {f"{setting}: {name}": 100 * roc_auc_score(is_odd[scored], own) for name, own in scores.items()}
        found[path.stem] = found.get(path.stem, {}) | areas
print_table(found, "data set", 1)
