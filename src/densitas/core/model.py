"""The model that `fit` returns."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from densitas.core import storage
from densitas.core.distribution import Bound, Distribution
from densitas.core.evaluation import Evaluation
from densitas.core.leaderboard import Leaderboard
from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats, Ints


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
    training: Training | None = field(default=None, metadata={"saved": False})

    def report(self, path: str | os.PathLike[str], data: Any = None) -> None:
        """Write a self-contained HTML page on the model. One loaded from a file needs `data` to compare with."""
        from densitas.report.model_page import write_model_report

        write_model_report(self, Path(path), data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as data only. The file appears whole or not at all."""
        storage.write(self, Path(path))

    def summary(self) -> dict[str, Any]:
        """Everything but the parameters, as plain values."""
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
        from densitas.report.markup import fragment

        return fragment(
            *self._verdict(),
            self.leaderboard.records(),
            *self.leaderboard.footnotes(),
            self.schema.summary(),
            *self.schema.notes,
        )

    def __repr__(self) -> str:
        return "\n".join([repr(self.schema), "", repr(self.leaderboard), "", *self._verdict()])


def load(path: str | os.PathLike[str]) -> Model:
    """Open a file written by `Model.save`. Loading runs no code from the file."""
    model = storage.read(Path(path))
    if not isinstance(model, Model):
        raise DensitasError(f"{path} is not a densitas model file. Make one with `densitas fit`.")
    return model
