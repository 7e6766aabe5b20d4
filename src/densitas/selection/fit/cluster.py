"""Using a Dask cluster. Scheduling is all Dask's and joblib's."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

lazy from distributed import Client, default_client
lazy from joblib import parallel_config

from densitas.errors import DensitasError
from densitas.io.sources import Cluster, Source


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Make the scheduler at `address` Dask's default, and joblib's backend."""
    if not find_spec("distributed"):
        raise DensitasError('A cluster needs Dask. Install densitas with its extra, as in: pip install ".[dask]"')
    try:
        client = Client(address, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise DensitasError(f"No Dask scheduler answers at {address}. Check the address, and that it runs.") from error
    with client, parallel_config(backend="dask"):
        yield


@contextmanager
def spread_over(source: Source | None) -> Iterator[None]:
    """Run folds and candidates on the cluster that holds the data, if one does."""
    if isinstance(source, Cluster) and find_spec("distributed"):
        try:
            default_client()  # type: ignore[no-untyped-call]
        except ValueError:  # Dask is running on local threads
            pass
        else:
            with parallel_config(backend="dask"):
                yield
            return
    yield
