"""How each candidate did."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from densitas import display
from densitas.errors import unknown
from densitas.text_table import text_table


@dataclass(frozen=True)
class Entry:
    """One candidate on the folds that chose the winner.

    Attributes
    ----------
    score, se
        The mean held-out log-density per row and its standard error; None if it failed.
    tied
        Whether it is within one standard error of the best, comparing row by row.
    seconds
        The time that all of its fits took.
    error
        Why it failed or was dropped, or None.
    gap_se
        The standard error of its difference from the best, comparing row by row.
    """

    name: str
    score: float | None
    se: float | None
    tied: bool
    seconds: float
    error: str | None = None
    gap_se: float | None = None


@dataclass(frozen=True, repr=False)
class Leaderboard:
    """The entries, best first. Index it by rank or by name.

    Scores are without the columns `left_out`, which a rule or a regression explains.
    """

    entries: tuple[Entry, ...]
    left_out: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __getitem__(self, key: int | str) -> Entry:
        if not isinstance(key, str):
            return self.entries[key]
        by_name = {entry.name: entry for entry in self}
        if key not in by_name:
            raise unknown("candidate", key, by_name)
        return by_name[key]

    def records(self) -> list[dict[str, Any]]:
        return [asdict(entry) for entry in self]

    def footnotes(self) -> list[str]:
        return [f"These scores leave out the explained columns: {', '.join(self.left_out)}."] if self.left_out else []

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame(self.records())

    def plot(self, ax: Any = None) -> Any:
        """Draw the scores with their intervals. Returns the Matplotlib axes."""
        return display.plot("leaderboard", self, ax)

    def _repr_html_(self) -> str:
        return display.html(self.records(), *self.footnotes())

    def __repr__(self) -> str:
        remarks = [entry.error or ("best" if entry is self[0] else "tied" * entry.tied) for entry in self]
        records = [
            {"candidate": entry.name, "score": entry.score, "se": entry.se, "seconds": entry.seconds, "": remark}
            for entry, remark in zip(self, remarks, strict=True)
        ]
        return "\n".join([text_table(records, "{:.3f}".format), *self.footnotes()])
