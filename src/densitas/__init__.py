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
    "Independent": "estimators.independent",
    "LatentTree": "estimators.latent_tree",
    "MixtureAverage": "estimators.mixture_average",
    "Screened": "estimators.screened",
    "Mixture": "estimators.mixture",
    "Model": "model.fitted",
    "Schema": "table.schema",
    "fit": "search.cycle",
    "infer_schema": "table.inference",
    "load": "model.fitted",
    "read": "table.files",
    "Parametric": "estimators.parametric",
    "shrink": "learning.shrinkage",
    "Histogram": "estimators.histogram",
    "KernelDensity": "estimators.kernel",
    "NeighborDensity": "estimators.neighbors",
    "evaluate": "evaluation.evaluate",
    "compare": "evaluation.compare",
    "friedman": "evaluation.friedman",
    "select": "evaluation.select",
} | {name: f"families.{module}" for name, module in families.HOMES.items()}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from densitas.distributions.base import Distribution as Distribution
    from densitas.errors import DensitasError as DensitasError
    from densitas.estimators.independent import Independent as Independent
    from densitas.estimators.mixture import Mixture as Mixture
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
