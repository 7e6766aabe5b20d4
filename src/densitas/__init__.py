"""Probability models of real tables: fit one, learn how good it is, and ask it anything."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from densitas import families

__version__ = "0.1.0"
_IMPORTED_IN = os.getpid()  # which tells a forked process, even if it is the first to load the rest

# Names load on first use, because scikit-learn and Numba take over a second to import.
_HOMES = {
    "AutoDensity": "scikit",
    "DensitasError": "errors",
    "Distribution": "core.distribution",
    "Histogram": "scikit",
    "Independent": "scikit",
    "KernelDensity": "scikit",
    "LatentTree": "scikit",
    "Mixture": "scikit",
    "MixtureAverage": "scikit",
    "Model": "model",
    "NeighborDensity": "scikit",
    "Parametric": "scikit",
    "Schema": "table.schema",
    "Screened": "scikit",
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
    "select": "selection.select",
    "shrink": "models.parametric.shrinkage",
} | {name: f"families.{module}" for name, module in families.HOMES.items()}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from densitas.core.distribution import Distribution as Distribution
    from densitas.errors import DensitasError as DensitasError
    from densitas.errors import ExtrapolationWarning as ExtrapolationWarning
    from densitas.examples import example as example
    from densitas.io.files import read as read
    from densitas.model import Model as Model
    from densitas.model import load as load
    from densitas.models.parametric.shrinkage import shrink as shrink
    from densitas.pooling import pool as pool
    from densitas.scikit import AutoDensity as AutoDensity
    from densitas.scikit import Histogram as Histogram
    from densitas.scikit import Independent as Independent
    from densitas.scikit import KernelDensity as KernelDensity
    from densitas.scikit import LatentTree as LatentTree
    from densitas.scikit import Mixture as Mixture
    from densitas.scikit import MixtureAverage as MixtureAverage
    from densitas.scikit import NeighborDensity as NeighborDensity
    from densitas.scikit import Parametric as Parametric
    from densitas.scikit import Screened as Screened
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
