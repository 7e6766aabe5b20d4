"""Rules as users type them, checked against the training rows. They are parsed, and never evaluated."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from graphlib import CycleError
from itertools import pairwise
from typing import Any

import numpy as np

from densitas.errors import DensitasError, listing, unknown
from densitas.numerics.arrays import Floats, Ints
from densitas.table.rules.bands import bands
from densitas.table.rules.expressions import Sum, UnsupportedError, difference, expanded
from densitas.table.rules.graph import Derivations
from densitas.table.rules.kinds import DatePart, Derived, Formula, Linear, Order, Power, Rule
from densitas.table.rules.lookups import calendar, lookup, modes
from densitas.table.rules.parsing_conditions import only_if
from densitas.table.rules.rounding import with_tolerance
from densitas.table.rules.rows import RuleRows
from densitas.table.rules.values import PARTS, is_quantity
from densitas.table.schema import Schema

_FORMS = (
    '"start <= end", "total = a + b", "bmi = weight / height^2", "town -> region", "band = bands(age)", '
    '"year = year(date)" or "cigarettes only if smoker = yes"'
)
_QUOTED = r"""`(?:[^`]|``)*`|"[^"]*"|'[^']*'"""
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_SPELLINGS = {"^": "**", "≤": "<=", "≥": ">=", "→": ">>", "->": ">>", "=": "==", "×": "*", "−": "-"}
_FUNCTIONS = (*PARTS, "bands", "sqrt")


def declared_rules(
    texts: Iterable[str], schema: Schema, matrix: Floats, row_numbers: Ints | Sequence[int] | None = None
) -> tuple[Rule, ...]:
    """The rules that the texts spell, derived columns first and after their sources.

    `row_numbers` gives each row's position in the user's table, from 0, where the matrix is a sample of it.
    """
    if not isinstance(texts, Iterable):
        raise DensitasError(f'rules must be a list of texts such as ["start <= end"], not {texts!r}.')
    rows, derived, others = RuleRows(schema, matrix), Derivations(), list[Rule]()
    for text in [texts] if isinstance(texts, str) else texts:
        text = str(text) if isinstance(text, Rule) else text
        if not isinstance(text, str):
            raise DensitasError(f"A rule is a text such as {_FORMS}, not {text!r}.")
        for parsed in _Parser(text, rows, derived).rules():
            rule = replace(parsed.counted(schema, matrix), declared=True)
            _check_kept(rule, text, rows, row_numbers)
            if not isinstance(rule, Derived):
                others += [rule] * (rule not in others)
            elif (earlier := derived.rules.get(rule.column, rule)) != rule:
                raise DensitasError(
                    f"The rules {str(earlier)!r} and {text!r} both give {rule.column!r}. Drop one, or write it for "
                    "another of its columns."
                )
            else:
                derived.add(rule)
    try:
        return (*derived.in_order(), *others)
    except CycleError as error:
        raise DensitasError(
            f"The rules work out {listing(error.args[1][1:])} from each other, in a cycle. Drop one of them."
        ) from None


def _check_kept(rule: Rule, text: str, rows: RuleRows, row_numbers: Ints | Sequence[int] | None) -> None:
    if not rule.broken:
        return
    places = np.flatnonzero(rule.breaks(rows.schema, rows.matrix))
    numbers = (places if row_numbers is None else np.asarray(row_numbers)[places]) + 1
    first = {name: rows.matrix[places[0], rows.schema.index(name)] for name in rule.names}
    cells = ", ".join(f"{name} = {rows.schema[name].spell(value)}" for name, value in first.items())
    raise DensitasError(
        f"The rule {text!r} is broken by row{'s' * (len(places) > 1)} {listing(numbers.tolist())} (row {numbers[0]} "
        f"has {cells}). Correct or remove them, or leave the rule out: if they are few, it may be found as a near-rule."
    )


class _Parser:
    """Each column is swapped for a plain name, so that Python's grammar can read the rest."""

    def __init__(self, text: str, rows: RuleRows, derived: Derivations) -> None:
        self.text, self.rows, self.schema, self.derived = text, rows, rows.schema, derived
        # Matching the schema's own names lets them hold spaces and operators without quotes.
        present = (name for name in self.schema.names if name in text and not re.fullmatch(rf"{_NUMBER}|\W*", name))
        known = [rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted(present, key=len, reverse=True)]
        self.name = "|".join([_QUOTED, *known, r"[^\W\d]\w*"])

    def rules(self) -> list[Rule]:
        try:
            if found := re.fullmatch(rf"\s*({self.name})\s+(?i:only\s+if)\s+(.*?)\s*", self.text, re.DOTALL):
                rules: list[Rule] = [only_if(self._column(found[1]), found[2], self.name, self._column, self.schema)]
            else:
                rules = self._of(ast.parse(self._as_python(), mode="eval").body)
        except DensitasError:
            raise
        except UnsupportedError, SyntaxError, ValueError, OverflowError, RecursionError, MemoryError:
            raise DensitasError(f"Cannot read the rule {self.text!r}. Write it like {_FORMS}.") from None
        if any(len(set(rule.names)) < len(rule.names) for rule in rules):
            raise DensitasError(f"The rule {self.text!r} has one column on both sides. Relate different columns.")
        return rules

    def _column(self, written: str) -> str:
        if written not in self.schema.names and written[0] in "`\"'":
            written = written[1:-1].replace("``", "`") if written[0] == "`" else written[1:-1]
        return self.schema[written].name

    def _as_python(self) -> str:
        def swapped(found: re.Match[str]) -> str:
            if not found["name"]:
                return _SPELLINGS.get(found[0], found[0])
            if not found["call"]:
                return f" c{self.schema.index(self._column(found['name']))} "
            if found["name"] not in _FUNCTIONS:
                raise unknown(f"function in the rule {self.text!r}:", found["name"], _FUNCTIONS)
            return found[0]

        pattern = rf"(?P<name>{self.name})(?P<call>\s*\()?|{_NUMBER}|->|[<>=!]=|[=^≤≥→×−]"
        return " ".join(re.sub(pattern, swapped, self.text).replace("#", "?").split())

    def _of(self, node: ast.expr) -> list[Rule]:
        match node:
            case ast.BinOp(left=ast.Name(id=key), op=ast.RShift(), right=ast.Name(id=column)):
                j, source = _place(column), _place(key)
                rule = lookup(self.rows, j, source, modes(self.rows.levels(source), self.rows.levels(j)))
                return [self._learnt(rule if rule.keys else None)]
            case ast.BinOp(left=ast.Call() as call, op=ast.RShift(), right=ast.Name(id=column)):
                dated, found = calendar(self.rows, _place(column), *self._part(call))
                return [self._learnt(dated if len(found.keys) else None)]
            case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]):
                return [self._equation(left, right) if not isinstance(left, ast.Call) else self._equation(right, left)]
            case ast.Compare(left=left, ops=operators, comparators=others):
                return [self._order(*pair, op) for pair, op in zip(pairwise([left, *others]), operators, strict=True)]
        raise UnsupportedError

    def _learnt(self, rule: Rule | None) -> Rule:
        if rule is None:
            raise DensitasError(
                f"The rule {self.text!r} takes its values from the rows, and too few of them show any. Leave it out."
            )
        return rule

    def _quantity(self, swapped: str) -> str:
        if not is_quantity(column := self.schema.columns[_place(swapped)]):
            raise DensitasError(
                f"The rule {self.text!r} needs numbers or dates, but {column.name!r} holds labels. If one column "
                'fixes another, write it like "town -> region".'
            )
        return column.name

    def _part(self, call: ast.Call) -> tuple[int, Any]:
        match call:
            case ast.Call(func=ast.Name(id=part), args=[ast.Name(id=date)], keywords=[]) if part in PARTS:
                if (column := self.schema.columns[_place(date)]).kind != "date":
                    raise DensitasError(
                        f"The rule {self.text!r} needs dates in {column.name!r}. Declare that column a date."
                    )
                return _place(date), part
        raise UnsupportedError

    def _order(self, left: ast.expr, right: ast.expr, operator: ast.cmpop) -> Order:
        if not isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            raise UnsupportedError
        if not (isinstance(left, ast.Name) and isinstance(right, ast.Name)):
            raise DensitasError(
                f'An order compares two columns, as in "start <= end", and {self.text!r} does not. For a fixed '
                "limit, declare the column's bounds in the schema."
            )
        low, high = (
            self._quantity(x.id) for x in (left, right)[:: 1 if isinstance(operator, ast.Lt | ast.LtE) else -1]
        )
        if (self.schema[low].kind == "date") != (self.schema[high].kind == "date"):
            raise DensitasError(f"The rule {self.text!r} compares a date with a number. Compare like with like.")
        return Order(low, high, isinstance(operator, ast.Lt | ast.Gt))

    def _equation(self, left: ast.expr, right: ast.expr) -> Rule:
        match left, right:
            case ast.Name(id=column), ast.Call(func=ast.Name(id="bands"), args=[ast.Name(id=source)], keywords=[]):
                self._quantity(source)
                return self._learnt(bands(self.rows, _place(column), _place(source)))
            case ast.Name(id=column), ast.Call(func=ast.Name(id=part)) as call if part in PARTS:
                if not is_quantity(self.schema.columns[_place(column)]):
                    return self._of(ast.BinOp(call, ast.RShift(), left))[0]
                return self._dated(column, call, 0.0)
            case ast.Name(id=column), ast.BinOp(
                left=ast.Call(func=ast.Name(id=part)) as call, op=ast.Add() | ast.Sub() as sign, right=shift
            ) if part in PARTS and (offset := expanded(shift)).keys() <= {()}:
                return self._dated(column, call, offset.get((), 0.0) * (1 if isinstance(sign, ast.Add) else -1))
        if isinstance(right, ast.Name) and not isinstance(left, ast.Name):
            left, right = right, left
        rule = self._formula(expanded(left), expanded(right), isinstance(left, ast.Name))
        return with_tolerance(rule, self.schema, self.rows.matrix)

    def _dated(self, column: str, call: ast.Call, offset: float) -> DatePart:
        source, part = self._part(call)
        return DatePart(self._quantity(column), (self.schema.names[source],), part, offset)

    def _formula(self, left: Sum, right: Sum, is_solved: bool) -> Formula:
        terms = difference(right, left)
        if is_solved and not left.keys().isdisjoint(right):
            raise DensitasError(f"The rule {self.text!r} has one column on both sides. Relate different columns.")
        if all(len(product) == 1 and product[0][1] == 1 for product in terms if product):
            slopes = {self._quantity(product[0][0]): factor for product, factor in terms.items() if product}
            if len(slopes) < 2:
                raise UnsupportedError
            # Where no column stands alone, as in "a + b + c = 100", the last that is free to be derived is.
            free = [name for name in slopes if self.derived.admits(name, slopes.keys() - {name})] or [*slopes]
            column = self._quantity(next(iter(left))[0][0]) if is_solved else free[-1]
            own = -slopes.pop(column)
            return Linear(column, (*slopes,), tuple(x / own for x in slopes.values()), terms.get((), 0.0) / own + 0.0)
        if not is_solved or len(right) != 1:
            raise UnsupportedError
        ((product, constant),) = right.items()
        sources, powers = zip(*product, strict=True)
        if not all(powers):
            raise UnsupportedError
        return Power(self._quantity(next(iter(left))[0][0]), tuple(map(self._quantity, sources)), powers, constant)


def _place(swapped: str) -> int:
    return int(swapped[1:])
