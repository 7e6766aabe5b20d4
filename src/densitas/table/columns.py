"""The two sorts of column, numbers and labels: how each is coded as floats, and what a surprise in it scores.

Coding typed columns uses no Polars expression, since those hang in a process that was forked.
"""

import datetime as dt
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from densitas.errors import DensitasError, listing, unknown
from densitas.io.cells import GAPS_AMONG_VALUES, MISSING_MARKS, MISSING_WORDS, Spelling
from densitas.io.clocks import written_durations
from densitas.io.forks import require_polars_threads
from densitas.io.labels import folded, trimmed
from densitas.io.numerals import CURRENCIES
from densitas.io.text import TRUTH, Interpreter
from densitas.io.zones import Zone
from densitas.numerics.arrays import Bools, Floats
from densitas.table.kinds import BY_STORAGE, NUMBERS, Kind, as_floats

type Label = str | int | float | bool

_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?"
PRECISION = 1e-6  # an unrounded value is taken as known to this share of its column's spread
ON_GRID = 1e-3  # a value within this share of a cell from a grid point is that grid point
NEW_LABEL = -1.0  # the code of a label that the schema does not know
_ANSWERS = {"yes": 0.0, "true": 0.0, "no": 1.0, "false": 1.0}  # the codes of a tick box


@dataclass(frozen=True)
class Number:
    """A column of numbers, or of what its `codec` codes as numbers: dates, durations or times of day.

    Attributes
    ----------
    resolution, origin
        Values lie on the grid `origin + k * resolution`, and each stands for its cell. 0 means unrounded.
    lower, upper, declared
        The bounds, and whether the user declared each. A value past an inferred bound is a surprise, which
        shares the probability `reserve`; a value past a declared one is impossible.
    in_sum
        Whether it takes part in an exact linear relation with other columns.
    centre, spread
        A typical value and a typical distance, which outliers do not move.
    time_zone, utc_offset
        As in `Zone`.
    spelling, pattern
        How the training table wrote it. The one settles a later file that is ambiguous, and the other writes it back.
    missing
        The user's own spellings of a missing value in this column.
    latest
        The last training value of a timestamp or a counter, past which new rows may simply have moved on.
    familiar
        The range of the training values, widened by as far as another row may well lie. Past it, answers are guesses.
    """

    name: str
    kind: Literal["continuous", "rounded", "count", "date"] = "continuous"
    resolution: float = 0.0
    origin: float = 0.0
    lower: float = -math.inf
    upper: float = math.inf
    declared: tuple[bool, bool] = (False, False)
    point_masses: tuple[float, ...] = ()
    centre: float = 0.0
    spread: float = 1.0
    reserve: float = 0.0
    storage: Literal["float", "integer", "date", "datetime", "duration", "time"] = "float"
    time_zone: str | None = None
    in_sum: bool = False
    spelling: Spelling | None = field(default=None, compare=False)
    utc_offset: int = 0
    pattern: str | None = field(default=None, compare=False)
    missing: tuple[str, ...] = ()
    latest: float | None = field(default=None, compare=False)
    familiar: tuple[float, float] | None = field(default=None, compare=False)

    @property
    def codec(self) -> Kind:
        return BY_STORAGE["date" if self.kind == "date" else self.storage]

    @property
    def is_temporal(self) -> bool:
        return self.codec is not NUMBERS

    @property
    def zone(self) -> Zone:
        return Zone(self.time_zone, self.utc_offset)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def support(self) -> tuple[float, float]:
        """The bounds, widened to the outer edges of their cells."""
        return self.lower - self.resolution / 2, self.upper + self.resolution / 2

    @property
    def can_surprise(self) -> bool:
        return any(math.isfinite(bound) and not hard for bound, hard in zip(self.bounds, self.declared, strict=True))

    def encode(self, series: pl.Series, reader: Interpreter | None = None) -> Floats:
        if series.null_count() == len(series):
            return np.full(len(series), np.nan)
        if not series.dtype.is_numeric() and not series.dtype.is_temporal() and series.dtype != pl.Boolean:
            reader = reader or Interpreter(replace(self.spelling or Spelling(), dots_group=False))
            if self.is_temporal:
                require_polars_threads("read dates or times from text")
            series = self.codec.read(reader, as_text(series))
            self._check_unit(reader.found.unit)
        if (converted := self.codec.converted(series, self)) is None:
            if series.dtype.is_float() and np.isnan(series.to_numpy()).all():  # how pandas types an empty column
                return np.full(len(series), np.nan)
            raise DensitasError(
                f"Column {self.name!r} should hold {self.codec.plural}, but holds {series.dtype}. Convert it."
            )
        return self.tidy(as_floats(converted))

    def _check_unit(self, unit: str | None) -> None:
        fitted = self.spelling.unit if self.spelling else None
        if unit and unit != fitted and (fitted or unit not in CURRENCIES):
            wanted = repr(fitted) if fitted else "plain numbers"
            raise DensitasError(f"Column {self.name!r} is in {unit!r}, but the model's is in {wanted}. Convert it.")

    def tidy(self, values: Floats) -> Floats:
        """Move values that miss the grid only by floating-point error onto it."""
        if not self.resolution:
            return values
        nearest = self.nearest(values)
        if self.resolution <= PRECISION * self.spread:
            return nearest
        slack = np.maximum(ON_GRID * self.resolution, np.minimum(1.2e-7 * np.abs(values), 0.05 * self.resolution))
        return np.where(np.abs(values - nearest) <= slack, nearest, values)

    def nearest(self, values: Floats) -> Floats:
        """The nearest grid points, as the floats that their decimal spellings give."""
        if not self.resolution:
            return values
        points = self.origin + np.rint((values - self.origin) / self.resolution) * self.resolution
        return (np.round(points, self._decimals) if self._decimals < 15 else points) + 0.0

    @cached_property
    def _decimals(self) -> int:
        return max(-int(Decimal(repr(float(x))).as_tuple().exponent) for x in (self.resolution, self.origin))

    def floor(self, values: Floats) -> Floats:
        """The greatest grid points that are no greater."""
        return self.nearest(values - (0.5 - ON_GRID) * self.resolution)

    def before(self, values: Floats) -> Floats:
        """The valid values just below valid ones."""
        return self.nearest(values - self.resolution) if self.resolution else np.nextafter(values, -np.inf)

    def settle(self, draws: Floats) -> Floats:
        """The valid values that a law's continuous draws stand for."""
        return np.where(self.is_point_mass(draws), draws, np.clip(self.nearest(draws), self.lower, self.upper))

    def decode(self, values: Floats) -> pl.Series:
        return self.codec.decode(values, self)

    def to_array(self, values: Floats) -> np.ndarray[Any, Any]:
        """Decoded for NumPy, whose own dates know no zone."""
        series = self.decode(values)
        if not self.time_zone:
            return series.to_numpy()
        tzinfo = self.zone.tzinfo
        return np.array([moment and moment.astimezone(tzinfo) for moment in series.to_list()], object)

    def code_of(self, value: Any) -> float:
        """One value, as a user writes it in an event."""
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.kind}8[us]").item()
        if self.kind != "date" and isinstance(value, int | float | np.number) and math.isinf(value):
            return float(value)
        if self.kind == "date" and isinstance(value, str) and re.fullmatch(_ISO_DATE, value):
            with suppress(ValueError):  # without Polars, so that it works after a fork
                value = (dt.datetime if ":" in value else dt.date).fromisoformat(value)
        if self.is_temporal and (isinstance(value, str) or (self.time_zone and not getattr(value, "tzinfo", None))):
            require_polars_threads("read dates or times from text")
        try:
            code = float(self.encode(pl.Series(self.name, [value]))[0])
        except DensitasError, TypeError:
            code = math.nan
        if math.isnan(code):
            raise DensitasError(f"Column {self.name!r} takes {self.codec.example}, not {value!r}.")
        return code

    def is_point_mass(self, values: Floats) -> Bools:
        return np.isin(values, self.point_masses) if self.point_masses else np.zeros(values.shape, bool)

    def is_surprise(self, values: Floats) -> Bools:
        if self.bounds == (-math.inf, math.inf):
            return np.zeros(values.shape, bool)
        return (values < self.lower) | (values > self.upper)

    def log_surprise(self, values: Floats) -> Floats:
        """The log-density of values past a bound: half of the reserve on each side, with a tail like 1 / x²."""
        below = values < self.lower
        distance = np.where(below, self.lower - values, values - self.upper)
        scale = max(self.spread, self.resolution)
        density = self.reserve / 2 * scale / (scale + distance) / (scale + np.maximum(distance - self.resolution, 0))
        with np.errstate(divide="ignore"):
            return np.where(np.where(below, *self.declared), -np.inf, np.log(density))

    def spell(self, value: float) -> str:
        return (self.codec if math.isfinite(value) else NUMBERS).spell(value, self)

    def describe(self) -> str:
        facts = [f"steps of {self.codec.spell_step(self.resolution)}"] if self.resolution else []
        for word, bound, declared in zip(("at least", "at most"), self.bounds, self.declared, strict=True):
            if math.isfinite(bound):
                facts.append(f"{word} {self.spell(bound)}" + " (declared)" * declared)
        if self.point_masses:
            facts.append("point mass at " + ", ".join(map(self.spell, self.point_masses)))
        return "; ".join(facts)


@dataclass(frozen=True)
class Labels:
    """A column of labels, coded by their position in `labels`.

    Attributes
    ----------
    declared
        Whether the user listed the labels, so that each is possible even if no row holds it.
    reserve, new_label
        The probability of all labels never seen, and of any one of them.
    pooled
        How many rare labels the last of `labels` stands for. It stands for every new one too.
    is_tick_box
        Whether a cell holds the first label or nothing, and nothing means the second.
    """

    name: str
    kind: Literal["categorical", "ordinal"]
    labels: tuple[Label, ...]
    declared: bool = False
    reserve: float = 0.0
    new_label: float = 0.0
    spelling: Spelling | None = field(default=None, compare=False)
    pooled: int = 0
    is_tick_box: bool = False
    missing: tuple[str, ...] = ()

    @property
    def can_surprise(self) -> bool:
        return not self.pooled

    @property
    def unknown(self) -> float:
        """The code of any label that is not in `labels`."""
        return len(self.labels) - 1.0 if self.pooled else NEW_LABEL

    @property
    def log_part(self) -> float:
        """The log of the share of the pool that any one label gets: that of half a row."""
        return -math.log(2 * self.pooled) if self.pooled else 0.0

    @property
    def is_numeric(self) -> bool:
        return not isinstance(self.labels[0], str)

    def encode(self, series: pl.Series, reader: Interpreter | None = None) -> Floats:
        """Labels match by value, so 1, 1.0 and "1" are one label in a column that was fitted on numbers."""
        codes = self._matched(series, reader)
        if self.is_tick_box:
            return np.nan_to_num(codes, nan=1.0)
        return np.where(codes == NEW_LABEL, self.unknown, codes) if self.pooled else codes

    def _matched(self, series: pl.Series, reader: Interpreter | None) -> Floats:
        if reader and series.dtype == pl.String and not isinstance(self.labels[0], bool):
            if self.is_numeric:
                series = reader.respelt_numbers(series)
            elif self.spelling is not None:
                series = reader.respelt_dates(series)
        if series.dtype.is_float() or series.dtype.is_integer():
            values = as_floats(series) if series.dtype.is_float() else series.cast(pl.Float64).to_numpy()
            numbers, places = np.unique(values, return_inverse=True)
            # A float32's shortest spelling is the number that was meant.
            meant = numbers.astype(np.float32).astype(str).astype(float) if series.dtype == pl.Float32 else numbers
            if not np.abs(np.nan_to_num(numbers)).max(initial=0) > 2**53:
                return np.array([math.nan if x != x else self._find(x) for x in meant.tolist()])[places]
        spellings = as_text(series)
        codes = spellings.cast(self._enum, strict=False).to_physical().cast(pl.Float64).to_numpy(writable=True)
        if len(unmatched := np.flatnonzero(np.isnan(codes))) > spellings.null_count():
            others = spellings.gather(unmatched).to_list()
            found = {other: math.nan if other is None else self._find(other) for other in set(others)}
            codes[unmatched] = [found[other] for other in others]
        return codes

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(pl.Series(self.labels).cast(pl.String))

    @cached_property
    def _codes(self) -> dict[Label, float]:
        codes: dict[Label, float] = {label: float(code) for code, label in enumerate(self.labels)}
        return {_meaning(label): code for label, code in codes.items() if isinstance(label, str)} | codes

    def _find(self, value: Label) -> float:
        if value in self._codes or not isinstance(value, str):
            return self._codes.get(value, NEW_LABEL)
        if (value := trimmed(value)) in self._codes:
            return self._codes[value]
        if value in MISSING_WORDS or value in MISSING_MARKS or (self.is_numeric and value.lower() in GAPS_AMONG_VALUES):
            return 1.0 if self.is_tick_box else math.nan
        if self.is_tick_box and value.lower() in _ANSWERS:
            return _ANSWERS[value.lower()]
        if not self.is_numeric:
            return self._folded_codes.get(folded(value), NEW_LABEL)
        if isinstance(self.labels[0], bool) and value.lower() in ("yes", "no"):
            return self._codes.get(value.lower() == "yes", NEW_LABEL)
        return self._codes.get(_meaning(value), NEW_LABEL)

    @cached_property
    def _folded_codes(self) -> dict[str, float]:
        """Labels that differ only by case match no other spelling."""
        codes: dict[str, float] = {}
        for code, key in enumerate(folded(str(label)) for label in self.labels):
            codes[key] = NEW_LABEL if key in codes else float(code)
        return codes

    def decode(self, codes: Floats) -> pl.Series:
        return pl.Series(self.name, self.labels).gather(pl.Series(codes, nan_to_null=True).cast(pl.UInt32))

    def to_array(self, codes: Floats) -> np.ndarray[Any, Any]:
        if np.isnan(codes).any():
            return self.decode(codes).to_numpy()
        return pl.Series(self.labels).to_numpy()[codes.astype(np.intp)]

    def code_of(self, value: Any) -> float:
        """One label, as a user writes it in an event."""
        value = value.item() if isinstance(value, np.generic) else value
        if self.is_tick_box and (value is None or isinstance(value, bool)):
            return 0.0 if value else 1.0
        code = self._find(value if isinstance(value, Label.__value__) else str(value))
        if not code >= 0:
            raise unknown(f"label in column {self.name!r}:", value, self.labels)
        return code

    def is_surprise(self, codes: Floats) -> Bools:
        return codes == NEW_LABEL

    def log_surprise(self, codes: Floats) -> Floats:
        return np.full(len(codes), math.log(self.new_label) if self.new_label else -np.inf)

    def spell(self, code: float) -> str:
        return str(self.labels[int(code)])

    def describe(self) -> str:
        if self.is_tick_box:
            return f"a tick box: {self.labels[0]!r}, or empty for {self.labels[1]!r}"
        if self.pooled:
            return f"{len(self.labels) - 1:,} labels, and {self.labels[-1]!r} for {self.pooled:,} that one row holds"
        if self.kind == "ordinal" and len(self.labels) <= 12:
            return " < ".join(map(str, self.labels))
        return listing(self.labels) if len(self.labels) <= 6 else f"{len(self.labels):,} labels"


type Column = Number | Labels


def _meaning(label: str) -> Label:
    """The number or truth value that a text spells, or else the text."""
    try:
        return int(label) if label.strip().isdecimal() else float(label)
    except ValueError:
        return TRUTH.get(label.strip().lower(), label)


def as_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise DensitasError(f"Column {series.name!r} holds {series.dtype}, not single values. Convert it.")
    return written_durations(series) if series.dtype == pl.Duration else series.cast(pl.String)
