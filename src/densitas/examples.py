"""A small table to try things on."""

import numpy as np
import polars as pl


def example(rows: int = 400, random_state: int = 0) -> pl.DataFrame:
    """Simulated patients, in whom pressure rises with age and with smoking.

    Parameters
    ----------
    rows : int, default 400
        How many patients.
    random_state : int, default 0
        Another seed gives other patients from the same source.

    Returns
    -------
    polars.DataFrame
        With `age`, `smoker`, `pressure`, and `cholesterol`, which a fifth of the rows lack.

    Examples
    --------
    >>> import densitas
    >>> densitas.example().shape
    (400, 4)
    """
    rng = np.random.default_rng(random_state)
    age, smokes = rng.integers(20, 80, rows), rng.random(rows) < 0.3
    pressure = 100 + 0.5 * age + 12 * smokes + rng.normal(0, 8, rows)
    cholesterol = np.where(rng.random(rows) < 0.2, np.nan, 3 + 0.04 * age + rng.normal(0, 0.5, rows))
    columns = {"age": age, "smoker": np.where(smokes, "yes", "no"), "pressure": pressure.round().astype(int)}
    return pl.DataFrame(columns | {"cholesterol": cholesterol.round(1)}, nan_to_null=True)
