"""Write clinic.csv: simulated visits to a heart clinic. No row describes a real person."""

from pathlib import Path

import numpy as np
import polars as pl

ROWS = 600
PAIN = np.array(["none", "mild", "moderate", "strong"])


def clinic(rng: np.random.Generator) -> pl.DataFrame:
    age = np.clip(rng.normal(55, 12, ROWS), 21, 92).round()
    is_male = rng.random(ROWS) < 0.55
    cigarettes = np.where(rng.random(ROWS) < 0.3, 1 + rng.poisson(rng.gamma(4, 3, ROWS)), 0)
    risk = 0.06 * (age - 55) + 0.5 * is_male + 0.07 * cigarettes - 1.2
    is_ill = rng.random(ROWS) < 1 / (1 + np.exp(-risk))
    frame = pl.DataFrame(
        {
            "patient_id": np.arange(1, ROWS + 1),
            "visit": np.datetime64("2025-01-01") + rng.integers(365, size=ROWS),
            "age": age.astype(int),
            "sex": np.where(is_male, "M", "F"),
            "cigarettes": cigarettes,
            "blood_pressure": rng.normal(122 + 0.45 * (age - 55) + 16 * is_ill, 11).round().astype(int),
            "cholesterol": rng.lognormal(1.62 + 0.003 * (age - 55) + 0.14 * is_ill, 0.15).round(1),
            "chest_pain": PAIN[np.digitize(rng.normal(1.7 * is_ill, 0.8), [0.4, 1.2, 2.0])],
            "disease": np.where(is_ill, "yes", "no"),
        }
    )
    gaps = {"blood_pressure": 0.03, "cholesterol": 0.1, "chest_pain": 0.02}
    return frame.with_columns(pl.when(pl.Series(rng.random(ROWS) > share)).then(name) for name, share in gaps.items())


if __name__ == "__main__":
    clinic(np.random.default_rng(0)).write_csv(Path(__file__).with_name("clinic.csv"))
