"""Test log-likelihoods of the default fit on the Twenty Datasets: `python -m benchmarks.twenty FOLDER`.

The folder holds one .npz for each, with the arrays train, valid and test.
"""

import sys
from pathlib import Path

import numpy as np

import densitas

scores = []
for path in sorted(Path(sys.argv[1]).glob("*.npz")):
    arrays = np.load(path)
    model = densitas.fit(np.vstack([arrays["train"], arrays["valid"]]), random_state=0)
    assert len(model.columns) == arrays["test"].shape[1]
    scores.append(model.logpdf(arrays["test"]).mean())
    print(f"{path.stem:12} {scores[-1]:8.2f}  {model.description}", flush=True)
print(f"{'mean':12} {np.mean(scores):8.2f}")
