"""What `Parametric` is given, as arrays: numbers with their censoring, outcomes with their labels, or whole rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from densitas.errors import DensitasError, is_number, listing
from densitas.io import limited, text
from densitas.io.cells import missing_as_null
from densitas.io.forks import require_polars_threads
from densitas.io.frames import Table
from densitas.models.parametric.observations import Observations
from densitas.numerics.arrays import Floats
from densitas.table.columns import Label, Labels, Number
from densitas.table.training import checked_weights

# Pairs of labels whose success goes without saying: (failure, success).
_USUAL_PAIRS = (
    ("t", "h"),
    ("tails", "heads"),
    ("tail", "head"),
    ("no", "yes"),
    ("n", "y"),
    ("f", "t"),
    ("false", "true"),
    ("failure", "success"),
    ("0", "1"),
)
_MOSTLY_NUMBERS = 0.9
_SIDES = {"right": 1, "left": -1, "": 0, "none": 0, "exact": 0, "true": 1, "false": 0, "yes": 1, "no": 0}


@dataclass(frozen=True, eq=False)
class FamilyInputs:
    """A user's table and weights. `limits` is set if its one column is censored; see `Observations` for the rest."""

    table: Table
    weights: Floats
    limits: tuple[Floats, Floats] | None = None
    entry: Floats | None = None
    exposure: Floats | None = None

    @classmethod
    def of(
        cls, data: Any, sample_weight: Any = None, censored: Any = None, entry: Any = None, exposure: Any = None
    ) -> FamilyInputs:
        """Each of the others may name a column of the table."""
        if hasattr(data, "num_censored"):
            if any(given is not None for given in (sample_weight, censored, entry, exposure)):
                raise DensitasError(
                    "CensoredData does not keep its rows' order, so it takes no weights or flags. Pass an array."
                )
            limits = _limits_of(data)
            return cls(Table.of(limits[0]), np.ones(len(limits[0])), limits)
        named = [given for given in (sample_weight, censored, entry, exposure) if isinstance(given, str)]
        table, sides = without_limit_signs(Table.of(data, verbatim=False), named)
        table = table.interpreted()
        entry, exposure = (_by_row(table, *option) for option in (("entry", entry), ("exposure", exposure)))
        if isinstance(sample_weight, str):
            sample_weight = numbers_in(table.column(sample_weight))
        censored = table.column(censored) if isinstance(censored, str) else censored
        if named:
            table = replace(table, frame=table.frame.drop(named))
        if not table.frame.width:
            raise DensitasError(
                f"Found 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required. Add a column."
            )
        inputs = cls(table, checked_weights(sample_weight, len(table)), None, entry, exposure)
        return (
            inputs if censored is None and sides is None else replace(inputs, limits=inputs._censored(censored, sides))
        )

    def _censored(self, flags: Any, written: Floats | None) -> tuple[Floats, Floats]:
        """By the `flags`, except where a value is `written` as a limit."""
        values, sides = numbers_in(self.series), np.zeros(len(self.table)) if flags is None else censoring_sides(flags)
        if len(sides) != len(values):
            raise DensitasError(f"censored has {len(sides)} entries, but there are {len(values)} rows. Give one a row.")
        sides = sides if written is None else np.where(written == 0, sides, written)
        if (unmarked := np.isnan(sides) & ~np.isnan(values) & (self.weights > 0)).any():
            raise DensitasError(f"Row {unmarked.argmax() + 1} does not say whether it is censored. Fill the flag in.")
        return np.where(sides < 0, -np.inf, values), np.where(sides > 0, np.inf, values)

    def ordered(self, names: Sequence[str]) -> FamilyInputs:
        """The same columns as an earlier batch had, in the same order."""
        if len(self.names) != len(names):
            raise DensitasError(
                f"X has {len(self.names)} features, but Parametric is expecting {len(names)} features as input."
            )
        by_name = len(names) > 1 and self.table.library != "numpy" and names[0] != "x0"
        columns = [self.table.column(name) for name in names] if by_name else self.table.frame.get_columns()
        return replace(self, table=replace(self.table, frame=pl.DataFrame(dict(zip(names, columns, strict=True)))))

    @property
    def names(self) -> list[str]:
        return [name or "x0" for name in self.table.frame.columns]

    @property
    def series(self) -> pl.Series:
        """The one column, with the rows of weight 0 emptied."""
        if self.table.frame.width != 1:
            raise DensitasError(
                f"This family models one column, but the data have {self.table.frame.width}: {listing(self.names)}. "
                "Pick one, or fit 'multivariate_normal'."
            )
        return self._counted.to_series().alias(self.names[0])

    @property
    def _counted(self) -> pl.DataFrame:
        return (self.table if self.weights.all() else self.table.blanked(self.weights == 0)).frame

    @property
    def holds_labels(self) -> bool:
        dtype = self.series.dtype
        return not (dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Null))

    def observations(self, codes: Floats | None = None) -> Observations:
        """The column without its missing values, which say nothing. `codes` stand in for labels."""
        lower, upper = self.limits or (numbers_in(self.series) if codes is None else codes,) * 2
        upper = lower if self.limits and np.array_equal(lower, upper, equal_nan=True) else upper
        known = ~np.isnan(lower) if lower is upper else np.isfinite(lower) | np.isfinite(upper)
        data = Observations(lower, upper, self.weights, self.names[0], entry=self.entry, exposure=self.exposure)
        return _checked(data.take(known))

    def matrix(self) -> Floats:
        if self.limits or self.entry is not None or self.exposure is not None:
            raise DensitasError("Only a family of one number takes censored values, entry or exposure. Leave them out.")
        # Where the columns came from one array and need no change, Polars hands that array back without a copy.
        return pl.DataFrame([pl.Series(series.name, numbers_in(series)) for series in self._counted]).to_numpy()

    def labels(self) -> list[Label]:
        present = self.series.drop_nulls().unique()
        if present.dtype.is_float():
            present = present.cast(pl.String).cast(pl.Float64).drop_nans()
        elif not present.dtype.is_numeric() and present.dtype != pl.Boolean:
            present = present.cast(pl.String)
        return sorted(label for label in present if label != "")

    def coded(self, column: Labels) -> Observations:
        if self.limits or self.entry is not None or self.exposure is not None:
            raise DensitasError("Labels cannot be censored, and have no entry or exposure. Leave those out.")
        data = self.observations(column.encode(self.series))
        if (new := data.values < 0).any():
            raise DensitasError(
                f"{data.place(new)} holds a label that is not among {listing(column.labels)}. Correct it, or list it."
            )
        return data


def without_limit_signs(table: Table, others: Sequence[str] = ()) -> tuple[Table, Floats | None]:
    """If the one column besides `others` has numbers such as "<0.5": the table with them plain, and their sides."""
    own = [series for series in table.frame if series.name not in others]
    if len(own) != 1 or not limited.has_limits(own[0]):
        return table, None
    plain = limited.without_signs(own[0])
    if text.are_numbers(missing_as_null(plain, [])).drop_nulls().mean() < _MOSTLY_NUMBERS:  # type: ignore[operator]
        return table, None
    plain = plain if table.untyped else text.Interpreter().numbers(plain)
    return replace(table, frame=table.frame.with_columns(plain)), limited.sides(own[0])


def _by_row(table: Table, option: str, given: Any) -> Floats | None:
    if given is None:
        return None
    if is_number(given):
        return np.full(len(table), float(given))
    values = numbers_in(table.column(given, option) if isinstance(given, str) else Table.of(given).frame.to_series())
    if len(values) != len(table):
        raise DensitasError(f"{option} has {len(values)} entries, but there are {len(table)} rows. Give one a row.")
    return values


def _checked(data: Observations) -> Observations:
    if data.exposure is not None and (bad := ~((data.exposure > 0) | (data.exposure == 0) & (data.upper == 0))).any():
        raise DensitasError(f"{data.place(bad)} has an exposure of {data.exposure[bad][0]:g}. Give one above 0.")
    if data.entry is None:
        return data
    if (bad := ~(data.entry <= data.upper) | (data.lower < data.entry) & np.isinf(data.upper)).any():
        raise DensitasError(
            f"{data.place(bad)} is {data.values[bad][0]:g}, and its entry is {data.entry[bad][0]:g}. Give an "
            "entry that is no larger, such as 0. For a claim, give the whole loss, with the deductible added back."
        )
    return data if data.is_exact else replace(data, lower=np.maximum(data.lower, data.entry))


def numbers_in(series: pl.Series) -> Floats:
    if series.dtype == pl.String and series.str.to_lowercase().is_in(list(text.TRUTH)).all():
        series = text.interpret(series) if len(series.drop_nulls()) else series
    return Number(series.name).encode(series)


def censoring_sides(flags: Any) -> Floats:
    """1 for a right-censored row, -1 for a left-censored one and 0 for an exact one, from numbers or words."""
    series = Table.of(flags).frame.to_series()
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:  # which needs no expression, so works after a fork
        sides = series.cast(pl.Float64).to_numpy()
    else:
        require_polars_threads("read censoring flags that are text")
        words = series.cast(pl.String).str.strip_chars().str.to_lowercase()
        default = words.cast(pl.Float64, strict=False)
        sides = words.replace_strict(_SIDES, default=default, return_dtype=pl.Float64).to_numpy()
    if (bad := ~np.isin(sides, (-1, 0, 1)) & series.is_not_null().to_numpy()).any():
        raise DensitasError(
            f"The censoring flag in row {bad.argmax() + 1} is {series[int(bad.argmax())]!r}. "
            "Use 0 for an exact value, 1 or 'right' for one that is larger, and -1 or 'left' for one that is smaller."
        )
    return sides


def _limits_of(data: Any) -> tuple[Floats, Floats]:
    """SciPy's CensoredData has no public way to read it back."""
    exact, left, right, between = (
        np.asarray(getattr(data, f"_{kind}"), float) for kind in ("uncensored", "left", "right", "interval")
    )
    lower = np.concatenate([exact, np.full(len(left), -np.inf), right, between[:, 0]])
    return lower, np.concatenate([exact, left, np.full(len(right), np.inf), between[:, 1]])


def two_outcomes(name: str, seen: Sequence[Label], success: Any) -> Labels:
    """The labels of a Bernoulli column as (failure, success), even if only one of them has come up."""
    if len(seen) > 2:
        raise DensitasError(
            f"Column {name!r} has {len(seen)} labels ({listing(seen)}), and bernoulli takes 2. Fit 'categorical'."
        )
    spelt = {str(label).casefold(): label for label in seen}
    if success is not None:
        success = success.item() if isinstance(success, np.generic) else success
        if len(seen) == 2 or (seen and Labels(name, "categorical", tuple(seen)).encode(pl.Series([success]))[0] >= 0):
            success = seen[int(Labels(name, "categorical", tuple(seen)).code_of(success))]
        elif seen and not isinstance(seen[0], str) and isinstance(success, str):
            success = text.interpret(pl.Series([success]))[0]
        spelt[str(success).casefold()] = success
    pair = next((pair for pair in _USUAL_PAIRS if spelt.keys() <= set(pair)), None)
    if pair:
        like = str(next(iter(spelt.values()), ""))
        case = str.upper if like.isupper() else str.capitalize if like.istitle() else str.lower
        both = [spelt.get(word, case(word)) for word in pair]
        success = both[1] if success is None else success
    elif success is None:
        raise DensitasError(
            f"Column {name!r} holds {listing(seen)}. Say which is the success, with success= or --success."
        )
    else:
        both = [*spelt.values(), f"not {success}"]
    failure = next(label for label in both if label != success)
    if not isinstance(success, str) and isinstance(failure, str):
        failure = type(success)(not success)
    return Labels(name, "categorical", (failure, success), declared=True)
