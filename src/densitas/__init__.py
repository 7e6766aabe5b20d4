"""Probability models of real tables: fit one, learn how good it is, and ask it anything."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from densitas import families

__version__ = "0.1.0"
_IMPORTED_IN = os.getpid()  # which tells a forked process, even if it is the first to load the rest

# Names load on first use, because scikit-learn and Numba take over a second to import.
_HOMES = {
    "AutoDensity": "selection.auto_density",
    "DensitasError": "errors",
    "Distribution": "core.distribution",
    "Histogram": "models.histogram.estimator",
    "Independent": "models.mixture.independent",
    "KernelDensity": "models.kde.estimator",
    "LatentTree": "models.tree.estimator",
    "Mixture": "models.mixture.estimator",
    "MixtureAverage": "models.mixture.average",
    "Model": "model",
    "NeighborDensity": "models.neighbors.estimator",
    "Parametric": "models.parametric.estimator",
    "Schema": "table.schema",
    "Screened": "models.screened",
    "check": "selection.self_check",
    "example": "examples",
    "pool": "pooling",
    "ExtrapolationWarning": "errors",
    "compare": "selection.compare",
    "evaluate": "selection.evaluate",
    "fit": "selection.fit.cycle",
    "friedman": "selection.friedman",
    "infer_schema": "table.inference",
    "load": "model",
    "read": "io.files",
    "register": "core.registry",
    "select": "selection.select",
    "shrink": "models.parametric.shrinkage",
} | {name: f"families.{module}" for name, module in families.HOMES.items()}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from densitas.core.distribution import Distribution as Distribution
    from densitas.core.registry import register as register
    from densitas.errors import DensitasError as DensitasError
    from densitas.errors import ExtrapolationWarning as ExtrapolationWarning
    from densitas.examples import example as example
    from densitas.io.files import read as read
    from densitas.model import Model as Model
    from densitas.model import load as load
    from densitas.models.histogram.estimator import Histogram as Histogram
    from densitas.models.kde.estimator import KernelDensity as KernelDensity
    from densitas.models.mixture.average import MixtureAverage as MixtureAverage
    from densitas.models.mixture.estimator import Mixture as Mixture
    from densitas.models.mixture.independent import Independent as Independent
    from densitas.models.neighbors.estimator import NeighborDensity as NeighborDensity
    from densitas.models.parametric.estimator import Parametric as Parametric
    from densitas.models.parametric.shrinkage import shrink as shrink
    from densitas.models.screened import Screened as Screened
    from densitas.models.tree.estimator import LatentTree as LatentTree
    from densitas.pooling import pool as pool
    from densitas.selection.auto_density import AutoDensity as AutoDensity
    from densitas.selection.compare import compare as compare
    from densitas.selection.evaluate import evaluate as evaluate
    from densitas.selection.fit.cycle import fit as fit
    from densitas.selection.friedman import friedman as friedman
    from densitas.selection.select import select as select
    from densitas.selection.self_check import check as check
    from densitas.table.inference import infer_schema as infer_schema
    from densitas.table.schema import Schema as Schema


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'densitas' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"densitas.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
