"""What a user may say about a file, and what reading it found out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from densitas.errors import DensitasError, check_choice, check_count
from densitas.io.cells import Spelling

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Options:
    """The options of `densitas.read`. None leaves a choice to the reader."""

    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    header: bool | None = None
    header_rows: int | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    fill: bool = False
    encoding: str | None = None
    sheet: str | int | None = None

    @classmethod
    def of(cls, **given: Any) -> Options:
        for name in given:
            check_choice("reading option", name, [entry.name for entry in fields(cls)])
        given = {name: value for name, value in given.items() if value is not None}
        for name, choices in (
            ("decimal", [".", ","]),
            ("date_order", ["dmy", "mdy", "ymd"]),
            ("header", [True, False]),
            ("fill", [True, False]),
        ):
            if name in given:
                check_choice(name, given[name], choices)
        for name in ("skip_rows", "skip_footer"):
            check_count(name, given.get(name, 0), least=0)
        check_count("header_rows", given.get("header_rows", 1))
        if "header_rows" in given and given.get("header") is False:
            raise DensitasError("--header-rows and --no-header do not go together. Choose one.")
        if "separator" in given:
            mark = given["separator"] = _SEPARATOR_NAMES.get(given["separator"], given["separator"])
            if not (isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n'):
                raise DensitasError(f"The separator must be one character, 'tab' or 'space', not {mark!r}.")
        missing = given.get("missing", ())
        given["missing"] = tuple(map(str, [missing] if isinstance(missing, str | int | float) else missing))
        return cls(**given)


@dataclass(eq=False)
class Origin:
    """The file behind a table. Its batches share one.

    Attributes
    ----------
    notes
        What was done to get a table out of the file.
    shown
        The spelling of each column whose first cells leave no doubt of it.
    stored
        The spelling that we gave to each column whose numbers were stored as numbers, and so have no locale.
    has_percentages
        Whether it is a workbook that shows some numbers as percentages, and so stores 12% as 0.12.
    """

    name: str = ""
    options: Options = field(default_factory=Options)
    notes: list[str] = field(default_factory=list)
    shown: Mapping[str, Spelling] = field(default_factory=dict)
    separator: str = ","
    has_header: bool = True
    stored: dict[str, Spelling] = field(default_factory=dict)
    has_percentages: bool = False

    def spelling(self, name: str, peers: Collection[str] | None = None, fitted: Spelling | None = None) -> Spelling:
        """What settles a column's ambiguous cells: an option, its own head, its peers' heads, then the model."""
        fitted = fitted or Spelling()
        if name in self.stored:
            if self.has_percentages and fitted.unit == "%":
                raise DensitasError(
                    f"The model reads 12% in column {name!r} as 12, but {self.name} stores it as 0.12. "
                    "Save the sheet as CSV, which keeps the percent signs."
                )
            return self.stored[name]
        decimal = self.options.decimal or self._agreed("decimal", name, peers)
        order = self.options.date_order or self._agreed("date_order", name, peers) or fitted.date_order
        if not decimal and self.separator != ";":  # so it may be a file of ours, which has decimal points
            return Spelling(fitted.decimal, order, fitted.dots_group)
        decimal = decimal or fitted.decimal
        return Spelling(decimal, order, decimal == "," if decimal else None)

    def _agreed(self, aspect: str, name: str, peers: Collection[str] | None) -> str | None:
        if own := getattr(self.shown.get(name), aspect, None):
            return own
        found = {getattr(self.shown[peer], aspect) for peer in self.shown if peers is None or peer in peers} - {None}
        return found.pop() if len(found) == 1 else None
