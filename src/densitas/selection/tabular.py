"""Standard scikit-learn models on a raw table, with all preprocessing learned inside the folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from densitas.errors import DensitasError, check_choice
from densitas.io.frames import Table
from densitas.selection.compare import Comparison, compare
from densitas.selection.inputs import check_complete
from densitas.table.columns import Labels
from densitas.table.inference import schema_and_matrix
from densitas.table.schema import Schema

MODELS = {
    "baseline": (DummyClassifier(), DummyRegressor()),
    "linear": (LogisticRegression(max_iter=1000), RidgeCV(np.logspace(-3, 3, 13))),
    "knn": (KNeighborsClassifier(), KNeighborsRegressor()),
    "forest": (RandomForestClassifier(), RandomForestRegressor()),
    "boosting": (HistGradientBoostingClassifier(), HistGradientBoostingRegressor()),
}
_SPELLINGS = {"k-nn": "knn", "dummy": "baseline", "logistic": "linear", "ridge": "linear", "random-forest": "forest"}
_MOST_INDICATORS = 50  # for one column; its rarer labels share one


def compare_on_table(
    data: Any,
    target: str,
    names: Sequence[str] = (),
    schema: Mapping[str, Any] | None = None,
    groups: str | None = None,
    **options: Any,
) -> Comparison:
    """Compare the named `MODELS` at predicting `target`. None named means all, and one meets the baseline."""
    chosen = list(dict.fromkeys(_SPELLINGS.get(name.lower(), name.lower()) for name in names or MODELS))
    for name in chosen:
        check_choice("model", name, MODELS)
    if chosen == ["baseline"]:
        raise DensitasError("The baseline needs a model to be compared with. Name another, such as linear.")
    table = Table.of(data)
    for named in filter(None, (target, groups)):
        table.column(named)
    if groups == target:
        raise DensitasError(f"{target!r} cannot be both the target and the groups. Choose another column for one.")
    found, matrix = schema_and_matrix(table, {**(schema or {}), **({groups: "ignore"} if groups else {})}, len(table))
    aim = found.index(target)
    features = [j for j in range(len(found)) if j != aim]
    if not features:
        raise DensitasError(f"No column is left to predict {target!r} from. Add one, or declare the kind of one.")
    known, column = ~np.isnan(matrix[:, aim]), found[aim]
    y = column.decode(matrix[known, aim]).to_numpy() if isinstance(column, Labels) else matrix[known, aim]
    y = y.astype(str) if isinstance(column, Labels) and y.dtype.kind == "f" else y  # 0.5 is no class to scikit-learn
    units = None
    if groups is not None:
        check_complete(f"The group {groups!r}", units := table.frame[groups].to_numpy())
    preparation = _preparation(found.select(features), bool(np.isnan(matrix).any()))
    models = {
        name: make_pipeline(preparation, MODELS[name][not isinstance(column, Labels)])
        for name in (chosen if len(chosen) > 1 else ["baseline", *chosen])
    }
    result = compare(models, matrix[known][:, features], y, groups=None if units is None else units[known], **options)
    task = f"{len(column.labels)} classes" if isinstance(column, Labels) else "a number"
    notes = [f"Predicting {target!r} ({task}) from {len(features)} column(s) on {known.sum():,} rows."]
    if not known.all():
        notes.append(f"Left out {np.sum(~known):,} row(s) in which {target!r} is missing.")
    notes += [f"Set aside {name!r} ({why})." for name, why in found.set_aside.items() if name != groups]
    return replace(result, notes=(*notes, *found.notes, *result.notes))


def _preparation(schema: Schema, has_missing: bool) -> Any:
    """Only the steps that the table needs, since each one costs a small table as much as a linear model does."""
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    numbers = make_pipeline(imputer, StandardScaler()) if has_missing else StandardScaler()
    if not schema.labels:
        return numbers
    labels = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_INDICATORS, sparse_output=False)
    return make_column_transformer((numbers, list(schema.numbers)), (labels, list(schema.labels)))
