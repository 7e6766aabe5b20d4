"""Probability models of real tables: fit one, learn how good it is, and ask it anything."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from densitas import families

__version__ = "0.1.0"

# Names load on first use, because scikit-learn and Numba take over a second to import.
_HOMES = {
    "AutoDensity": "search.auto",
    "DensitasError": "errors",
    "Distribution": "distributions.base",
    "Histogram": "estimators.histogram",
    "Independent": "estimators.independent",
    "KernelDensity": "estimators.kernel",
    "LatentTree": "estimators.latent_tree",
    "Mixture": "estimators.mixture",
    "MixtureAverage": "estimators.mixture_average",
    "Model": "model.fitted",
    "NeighborDensity": "estimators.neighbors",
    "Parametric": "estimators.parametric.estimator",
    "Schema": "table.schema",
    "Screened": "estimators.screened",
    "compare": "evaluation.compare",
    "evaluate": "evaluation.evaluate",
    "fit": "search.cycle",
    "friedman": "evaluation.friedman",
    "infer_schema": "table.inference",
    "load": "model.fitted",
    "read": "table.files",
    "select": "evaluation.select",
    "shrink": "learning.parametric.shrinkage",
} | {name: f"families.{module}" for name, module in families.HOMES.items()}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from densitas.distributions.base import Distribution as Distribution
    from densitas.errors import DensitasError as DensitasError
    from densitas.estimators.histogram import Histogram as Histogram
    from densitas.estimators.independent import Independent as Independent
    from densitas.estimators.kernel import KernelDensity as KernelDensity
    from densitas.estimators.latent_tree import LatentTree as LatentTree
    from densitas.estimators.mixture import Mixture as Mixture
    from densitas.estimators.mixture_average import MixtureAverage as MixtureAverage
    from densitas.estimators.neighbors import NeighborDensity as NeighborDensity
    from densitas.estimators.parametric.estimator import Parametric as Parametric
    from densitas.estimators.screened import Screened as Screened
    from densitas.evaluation.compare import compare as compare
    from densitas.evaluation.evaluate import evaluate as evaluate
    from densitas.evaluation.friedman import friedman as friedman
    from densitas.evaluation.select import select as select
    from densitas.learning.parametric.shrinkage import shrink as shrink
    from densitas.model.fitted import Model as Model
    from densitas.model.fitted import load as load
    from densitas.search.auto import AutoDensity as AutoDensity
    from densitas.search.cycle import fit as fit
    from densitas.table.files import read as read
    from densitas.table.inference import infer_schema as infer_schema
    from densitas.table.schema import Schema as Schema


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'densitas' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"densitas.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
