"""Probability models of real tables: fit one, learn how good it is, and ask it anything.

Names load on first use, because scikit-learn and Numba take over a second to import.
"""

import os
from importlib import import_module
from typing import Any

from densitas import families
lazy from densitas.core.distribution import Distribution
lazy from densitas.core.registry import register
lazy from densitas.errors import DensitasError, ExtrapolationWarning
lazy from densitas.examples import example
lazy from densitas.io.files import read
lazy from densitas.model import Model, load
lazy from densitas.models.histogram.estimator import Histogram
lazy from densitas.models.kde.estimator import KernelDensity
lazy from densitas.models.mixture.average import MixtureAverage
lazy from densitas.models.mixture.estimator import Mixture
lazy from densitas.models.mixture.independent import Independent
lazy from densitas.models.neighbors.estimator import NeighborDensity
lazy from densitas.models.parametric.estimator import Parametric
lazy from densitas.models.parametric.shrinkage import shrink
lazy from densitas.models.screened import Screened
lazy from densitas.models.tree.estimator import LatentTree
lazy from densitas.pooling import pool
lazy from densitas.selection.auto_density import AutoDensity
lazy from densitas.selection.compare import compare
lazy from densitas.selection.evaluate import evaluate
lazy from densitas.selection.fit.cycle import fit
lazy from densitas.selection.friedman import friedman
lazy from densitas.selection.select import select
lazy from densitas.selection.self_check import check
lazy from densitas.table.inference import infer_schema
lazy from densitas.table.schema import Schema

__version__ = "0.1.0"
__all__ = [
    "AutoDensity",
    "DensitasError",
    "Distribution",
    "ExtrapolationWarning",
    "Histogram",
    "Independent",
    "KernelDensity",
    "LatentTree",
    "Mixture",
    "MixtureAverage",
    "Model",
    "NeighborDensity",
    "Parametric",
    "Schema",
    "Screened",
    "check",
    "compare",
    "evaluate",
    "example",
    "fit",
    "friedman",
    "infer_schema",
    "load",
    "pool",
    "read",
    "register",
    "select",
    "shrink",
]
__all__ += list(families.HOMES)
_IMPORTED_IN = os.getpid()  # which tells a forked process, even if it is the first to load the rest


def __getattr__(name: str) -> Any:
    if name not in families.HOMES:
        raise AttributeError(f"module 'densitas' has no attribute {name!r}")
    return getattr(import_module(f"densitas.families.{families.HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
