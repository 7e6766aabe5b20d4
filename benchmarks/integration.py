"""How far the quick answers are from the model's own: `python -m benchmarks.integration FOLDER TABLE...`."""

import sys
import warnings

import numpy as np

import densitas
from benchmarks.real import print_table, tables
from benchmarks.tables import blanked
from densitas.core.surprise import surprise

ROWS = 200


def median_errors(model: densitas.Model, rows) -> np.ndarray:
    """For each number, the probability between one half and where the finest integration puts `predict`."""
    errors = []
    for j, column in model.schema.numbers.items():
        matrix = model.schema.encode(rows)
        matrix[:, j] = model.statistic_coded(rows, column.name, "median")

        def distance(given, medians, slack=1e-6 * column.spread):
            below = np.exp(given.log_tail(given.rows, given.column.before(medians) - slack, False))
            return np.maximum(np.maximum(below, np.exp(given.log_tail(given.rows, medians + slack, True))) - 0.5, 0)

        errors.append(model.asker_coded(by_tables=False).known(matrix, [j], distance).ravel())
    return np.concatenate(errors)


def main(folder: str, *names: str) -> None:
    warnings.simplefilter("ignore")
    found = {}
    for name, table in tables(folder, names):
        model, rows = densitas.fit(table[ROWS:][:6000], random_state=0), table[:ROWS]
        matrix, columns = model.schema.encode(rows), range(len(model.schema))
        fine = model.asker_coded(by_tables=False).known(matrix, list(columns), surprise)[..., 0]
        errors = {
            "median": median_errors(model, rows),
            "median, 20% missing": median_errors(model, blanked(rows[: ROWS // 4], 0.2)),
            "surprise": np.abs(model.explain_coded(matrix) - fine),
        }
        found[name] = {kind: np.nanmean(own) for kind, own in errors.items()}
        found[name] |= {f"{kind}, worst 1%": np.nanquantile(own, 0.99) for kind, own in errors.items()}
    print_table(found, digits=3)


if __name__ == "__main__":
    main(*sys.argv[1:])
