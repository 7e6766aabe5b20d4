"""Derived columns and their sources, kept free of cycles."""

from collections.abc import Iterable
from graphlib import TopologicalSorter

from densitas.table.rules.kinds import Derived


class Derivations:
    def __init__(self) -> None:
        self.rules: dict[str, Derived] = {}
        self._users: dict[str, list[str]] = {}

    def following(self, name: str) -> set[str]:
        """The column, and all that are derived from it, directly or not."""
        found, waiting = {name}, [name]
        while waiting:
            fresh = [user for user in self._users.get(waiting.pop(), ()) if user not in found]
            found.update(fresh)
            waiting += fresh
        return found

    def admits(self, column: str, sources: Iterable[str]) -> bool:
        return column not in self.rules and self.following(column).isdisjoint(sources)

    def add(self, rule: Derived) -> None:
        self.rules[rule.column] = rule
        for source in rule.sources:
            self._users.setdefault(source, []).append(rule.column)

    def in_order(self) -> list[Derived]:
        """Sources first."""
        names = TopologicalSorter({name: rule.sources for name, rule in self.rules.items()}).static_order()
        return [self.rules[name] for name in names if name in self.rules]
