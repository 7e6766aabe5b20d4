"""The model that `fit` returns."""

import os
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from densitas import display
from densitas.checks.baseline import Baseline
from densitas.checks.result import Check
from densitas.core import storage
from densitas.core.basis import Basis
from densitas.core.distribution import Bound, Distribution
from densitas.core.evaluation import Evaluation
from densitas.core.leaderboard import Leaderboard
from densitas.errors import DensitasError
from densitas.io.sources import as_source
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.threads import serial_blas
from densitas.table.training import Sample
lazy from densitas.checks.inspection import Inspection

_SIMULATED, _MOST_TRUSTED = 20_000, 500  # draws that stand in for the rows of an older model, and their most worth


@dataclass(frozen=True, eq=False)
class Training:
    """What a report needs of the data. It stays in memory: model files never hold it.

    Attributes
    ----------
    matrix
        The training rows of positive weight, coded under the model's schema.
    row_numbers, weights
        Each one's position in the user's table, from 0, and its weight.
    held_out
        Models chosen and fitted without some rows, each with those rows coded under its own schema.
    """

    matrix: Floats
    row_numbers: Ints
    weights: Floats
    held_out: tuple[tuple[Distribution, Floats], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Model(Bound):
    """The winning distribution, refitted on all rows, with the record of how it was chosen.

    Attributes
    ----------
    winner, description
        The chosen candidate's name, and what it came to on all rows.
    leaderboard
        Every candidate's score on the folds that made the choice. The best of those is flattered by being best.
    evaluation
        The score of the whole procedure, on rows that took no part in choosing the winner.
    target, features
        The column whose prediction was scored, if any, and the columns used to predict it.
    rows, seed
        The number of training rows, and the `random_state` that reproduces the fit.
    rows_used
        How many rows served for the "schema", for "choosing" and "judging" the winner, for its "structure" (warps,
        trees, kernel centres and sizes) and for its "parameters".
    command
        The call, or the command line, that made the model.
    baseline
        Counts of the training rows in bins, for `check`. Older model files have none.
    """

    winner: str
    description: str
    leaderboard: Leaderboard
    evaluation: Evaluation
    target: str | None
    features: list[str] | None
    rows: int
    rows_used: dict[str, int]
    seed: int
    command: str
    baseline: Baseline | None = None
    training: Training | None = field(default=None, metadata={"saved": False})

    @property
    def _target(self) -> str | None:
        return self.target

    @cached_property
    def _basis(self) -> Basis:
        if self.baseline is None:
            return Basis(self.rows, self.rows)
        counts, names = self.baseline.counts, self.schema.names
        labels = {names[j]: counts.bins[j][:-2] / max(counts.bins[j][:-1].sum(), 1e-300) for j in self.schema.labels}
        recorded = dict(zip(names, self.baseline.recorded_shares.tolist(), strict=False))
        return Basis(counts.rows, counts.effective * counts.rows / counts.counted, 0, recorded, labels)

    def check(self, rows: Any, *, false_discovery_rate: float = 0.05, progress: bool = False) -> Check:
        """Find the wrong values of new rows, and whether the rows have drifted from the training rows.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name. A folder, a large file or a Dask frame is read in batches.
        false_discovery_rate : float, default 0.05
            Among the wild values and unlikely combinations that are listed, the share that may be sound.
        progress : bool, default False
            Whether to draw a progress bar.

        Returns
        -------
        Check
            With `passed`, `drifted`, `cells`, `drift` and `report`.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> batch = densitas.example(200, random_state=1)
        >>> model.check(batch).passed
        True
        >>> result = model.check(batch.with_columns(batch["cholesterol"] * 1.2))
        >>> result.drifted, result.drift["column"][0]
        (True, 'cholesterol')
        """
        with serial_blas:
            inspection = Inspection(self.schema, self.known_baseline, [self._light()], false_discovery_rate)
            return inspection.run(as_source(rows), progress)

    @cached_property
    def known_baseline(self) -> Baseline:
        """Without one of the training rows, draws stand in, and count for few rows since the model may err."""
        if self.baseline:
            return self.baseline
        found = Baseline.of(Sample(self.schema, self.sample_coded(_SIMULATED, 0, missing=True), np.ones(_SIMULATED)))
        counts = replace(found.counts, effective=min(self.rows / 2, _MOST_TRUSTED))
        return replace(found, counts=counts, knows_missing=bool(self._incomplete))

    def report(self, path: str | os.PathLike[str], data: Any = None) -> None:
        """Write a self-contained HTML page: what the table shows, and how far to trust the model.

        Parameters
        ----------
        path : path
            The page to write.
        data : path, array or frame, optional
            Rows to compare the model with. By default the training rows, which a model from a file does not have.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> model.report("patients.html")
        """
        display.write_page("model", self, path, data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as data only. The file appears whole or not at all.

        Parameters
        ----------
        path : path
            It may replace a model file, but no other.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> model.save("patients.densitas")
        """
        storage.write(self, Path(path))

    def summary(self) -> dict[str, Any]:
        """Everything but the parameters, as plain values.

        Returns
        -------
        dict

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> model.summary()["rows"]
        400
        """
        return {
            "winner": self.winner,
            "description": self.description,
            "rows": self.rows,
            "rows_used": self.rows_used,
            "seed": self.seed,
            "target": self.target,
            "features": self.features,
            "evaluation": asdict(self.evaluation) | {"scores": self.evaluation.scores.tolist()},
            "leaderboard": self.leaderboard.records(),
            "schema": self.schema.summary(),
            "notes": list(self.schema.notes),
        }

    def _verdict(self) -> list[str]:
        scored = (
            f"Log-density of {self.target!r} given the rest of an unseen row"
            if self.target
            else "Log-density per unseen row"
        )
        tie = ", the simplest of those tied for best" if self.winner != self.leaderboard[0].name else ""
        features = [f"Features: {', '.join(self.features) or 'none'}"] if self.features is not None else []
        verdict = [f"Winner: {self.winner}{tie}", f"Fitted to {self.rows:,} rows: {self.description}", *features]
        if self.rows_used["structure"] < self.rows:
            verdict.append("Rows used: " + ", ".join(f"{count:,} for {use}" for use, count in self.rows_used.items()))
        return [*verdict, f"{scored}: {self.evaluation!r}"]

    def _repr_html_(self) -> str:
        return display.html(
            *self._verdict(),
            self.leaderboard.records(),
            *self.leaderboard.footnotes(),
            self.schema.summary(),
            *self.schema.notes,
        )

    def __repr__(self) -> str:
        return "\n".join([repr(self.schema), "", repr(self.leaderboard), "", *self._verdict()])


def load(path: str | os.PathLike[str]) -> Model:
    """Open a file written by `Model.save`. Loading runs no code from the file.

    Parameters
    ----------
    path : path
        A file of this version of densitas, or of any earlier one.

    Returns
    -------
    Model

    Examples
    --------
    >>> import densitas
    >>> densitas.fit(densitas.example(), random_state=0).save("patients.densitas")
    >>> densitas.load("patients.densitas").columns
    ['age', 'smoker', 'pressure', 'cholesterol']
    """
    model = storage.read(Path(path))
    if not isinstance(model, Model):
        raise DensitasError(f"{path} is not a densitas model file. Make one with `densitas fit`.")
    return model
