"""Rare labels that are slips for common ones."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist, extractOne

from densitas.io.labels import folded

_FEWEST_ROWS = 5  # of a label that others may be slips for
_RARER = 8  # times
_LARGEST_SHARE = 0.02  # of the rows, that one slip may hold
_EDITS_A_CHARACTER = 0.25
_MOST_UNEXPLAINED = 0.1  # of the rows, in forms of their own, past which a column is open to any text
_MOST_FORMS = 5000
_SHORT = 4  # characters
_MOSTLY, _MANY_QUANTITIES = 0.75, 12


def form_of(label: str) -> str:
    """Labels that differ only in their numbers, as codes do, have one form, and are no slips for each other."""
    return re.sub(r"\d+", "0", folded(label))


class Vocabulary:
    """The labels of one column, with the number of rows that hold each."""

    def __init__(self, counts: Mapping[str, float]) -> None:
        self._counts, self._rows, self._forms = counts, sum(counts.values()), Counter[str]()
        self._labels: dict[str, list[str]] = {}
        for label in sorted(counts, key=lambda label: -counts[label]):
            self._forms[form_of(label)] += round(counts[label])
            self._labels.setdefault(form_of(label), []).append(label)
        self._common = [form for form, rows in self._forms.most_common(_MOST_FORMS) if rows >= _FEWEST_ROWS]
        distances = cdist(self._common, self._common, scorer=OSA.distance)
        rows = np.array([self._forms[form] for form in self._common])
        # Where real labels lie an edit apart, as the codes of states do, a rare one beside them is real too.
        is_peer = (distances > 0) & ((rows * _RARER > rows[:, None]) | (rows > _LARGEST_SHARE * self._rows))
        self._room = np.where(is_peer, distances, np.inf).min(1, initial=np.inf)
        lone = [form for form, rows in self._forms.items() if rows == 1]
        some = lone[:: 1 + len(lone) // 200]
        unexplained = np.mean([self._form_meant(form) is None for form in some]) * len(lone) if lone else 0
        self._is_open = unexplained > _MOST_UNEXPLAINED * self._rows
        # Among many rare codes, some lie an edit from a common one by chance.
        rare = [form for form, rows in self._forms.items() if rows < _FEWEST_ROWS and len(form) <= _SHORT][:200]
        self._has_rare_codes = sum(self._form_meant(form) is None for form in rare) > max(2, len(rare) / 2)

    @property
    def is_of_quantities(self) -> bool:
        """Whether most rows hold one of many numbers, each before the same unit."""
        form, rows = self._forms.most_common(1)[0] if self._forms else ("", 0)
        is_quantity = re.fullmatch(r"0\D+", form) is not None
        return is_quantity and rows >= _MOSTLY * self._rows and len(self._labels[form]) > _MANY_QUANTITIES

    def meant(self, label: str) -> str | None:
        """The label that this one is likely to be a slip for."""
        rows, form = self._counts.get(label, 1), form_of(label)
        for other in self._labels.get(form, ())[:_MOST_FORMS] if rows <= _LARGEST_SHARE * self._rows + 1 else ():
            if other != label and self._counts[other] >= _RARER * rows and folded(other) == folded(label):
                return other
        if self._is_open or (self._has_rare_codes and len(form) <= _SHORT) or (meant := self._form_meant(form)) is None:
            return None
        found = extractOne(label, self._labels[meant], scorer=OSA.distance)
        return str(found[0]) if found else None

    def _form_meant(self, form: str) -> str | None:
        rows = max(self._forms[form], 1)
        if rows > max(1, _LARGEST_SHARE * self._rows) or not self._common:
            return None
        most = max(1, int(_EDITS_A_CHARACTER * len(form)))
        edits = cdist([form], self._common, scorer=OSA.distance, score_cutoff=most)[0]
        for place in np.argsort(edits, kind="stable")[: np.count_nonzero(edits <= most)].tolist():
            other = self._common[place]
            is_rarer = self._forms[other] >= max(_FEWEST_ROWS, _RARER * (rows - 1))
            is_affix = edits[place] > 1 and (other in form or form in other)  # as "unmarried" is
            if 0 < edits[place] < self._room[place] and is_rarer and not is_affix:
                return other
        return None
