import os
import signal
from functools import partial

import numpy as np
import polars as pl
import pytest
from contract.subject import table
from numpy.testing import assert_allclose
from support import run_cli

import densitas
from densitas import DensitasError, Mixture
from densitas.core.streaming import refine
from densitas.io import sources
from densitas.table import survey


@pytest.fixture
def small_memory(monkeypatch):
    """Batches of 1,000 rows and a sample of 1,500, so that a small file streams as a large one would."""
    monkeypatch.setattr(sources, "_BATCH_CELLS", 1)
    monkeypatch.setattr(survey, "SAMPLE_ROWS", (1500, 1500))


def written(folder, frame, suffix=".parquet", parts=3):
    for index, part in enumerate(frame.iter_slices(-(-frame.height // parts))):
        (part.write_parquet if suffix == ".parquet" else part.write_csv)(folder / f"part{index}{suffix}")
    return folder


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_the_schema_covers_every_row_of_a_sorted_source(tmp_path, small_memory, suffix):
    frame = (
        table(9000, 0).sort("size", nulls_last=True).with_columns(late=pl.when(pl.int_range(pl.len()) > 8997).then(7))
    )
    last = frame.tail(1).with_columns(colour=pl.lit("mauve"), visits=pl.lit(-1, pl.Int64), weight=0.25)
    model = densitas.fit(written(tmp_path, pl.concat([frame, last]), suffix), effort="quick", random_state=0)
    assert "mauve" in model.schema["colour"].labels
    assert (model.schema["visits"].lower, model.schema["weight"].resolution) == (-np.inf, 0.25)
    assert "late" in model.columns
    assert (model.rows, model.rows_used["structure"], model.rows_used["parameters"]) == (9001, 1500, 9001)
    assert model.marginal("size").quantile(0.5) == pytest.approx(frame["size"].median(), abs=0.15)
    assert_allclose(model.logpdf(tmp_path)[:9000], model.logpdf(frame))


def test_one_gaussian_from_batches_is_that_of_all_rows(tmp_path, small_memory):
    rows = 1e6 + np.random.default_rng(0).normal(size=(8000, 3)) @ np.triu(np.ones((3, 3)))
    model = Mixture(1, method="ml").fit(written(tmp_path, pl.DataFrame(rows)))
    assert_allclose(model.means_[0], rows.mean(0), atol=1e-8, rtol=0)
    assert_allclose(model.covariances_[0], np.cov(rows.T, bias=True), atol=1e-8)


@pytest.mark.parametrize("candidate", ["warped-mixture", "latent-tree"])
def test_refining_on_all_rows_beats_the_sample_alone(tmp_path, small_memory, candidate):
    frame, fresh = table(30_000, 0), table(20_000, 1)
    refined = densitas.fit(written(tmp_path, frame), candidates=[candidate], random_state=0)
    sampled = densitas.fit(frame[refined.training.row_numbers], candidates=[candidate], random_state=0)
    assert refined.logpdf(fresh).mean() > sampled.logpdf(fresh).mean() + 0.005


def test_weights_count_in_every_batch(tmp_path, small_memory):
    x = np.random.default_rng(0).normal(size=9000)
    frame = pl.DataFrame({"x": x, "w": np.where(x > 0, 3, 1)})
    model = densitas.fit(written(tmp_path, frame), sample_weight="w", candidates=[Mixture(1)], random_state=0)
    assert model.mean() == pytest.approx(np.average(x, weights=frame["w"]), abs=1e-5)


def test_files_that_do_not_belong_together_are_named(tmp_path):
    pl.DataFrame({"a": [1.5, 2]}).write_parquet(tmp_path / "one.parquet")
    pl.DataFrame({"b": [1.5, 2]}).write_parquet(tmp_path / "two.parquet")
    with pytest.raises(DensitasError, match=r"two\.parquet and one\.parquet differ"):
        densitas.fit(tmp_path)


def test_online_em_approaches_the_batch_fit():
    frame, fresh = table(20_000, 0), table(5000, 1)
    online = Mixture(3, random_state=0)
    first = online.partial_fit(frame[:200]).score(fresh)
    for batch in frame[200:].iter_slices(400):
        online.partial_fit(batch)
    unbounded = dict.fromkeys(("visits", "claim"), (None, None))
    whole = Mixture(3, schema=unbounded, random_state=0).fit(frame).score(fresh)
    assert first + 0.05 < whole
    assert online.score(fresh) == pytest.approx(whole, abs=0.02)
    with pytest.raises(DensitasError, match="'colour', row 1"):
        online.partial_fit(frame[:5].with_columns(colour=pl.lit("mauve")))


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with distributed.LocalCluster(**options) as local, distributed.Client(local) as client:
        yield client


def partitioned(frame):
    return pytest.importorskip("dask.dataframe").from_pandas(frame.to_pandas(), npartitions=6)


def test_em_on_a_cluster_equals_local_em_even_if_a_worker_is_killed(cluster, tmp_path):
    frame = table(6000, 0)
    start = Mixture(3, max_iter=2, tol=0, random_state=0).fit(frame[:500])
    schema, local = start.distribution_.schema, start.refiner
    for _ in range(4):
        local = local.updated(local.gather(schema.unsurprising(schema.encode(frame)), np.ones(6000)))

    def die_on_the_third_visit(partition, folder):
        if len(partition) and partition.index[0] == 2000:
            visits = len(list(folder.iterdir()))
            (folder / str(visits)).touch()
            if visits == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        return partition

    lazy = partitioned(frame)
    deadly = lazy.map_partitions(partial(die_on_the_third_visit, folder=tmp_path), meta=lazy._meta)
    calm, disturbed = (refine(start.refiner, sources.Cluster(data), schema, 4).refiner for data in (lazy, deadly))
    assert len(list(tmp_path.iterdir())) > 4  # the lost task ran again
    expected, found, survived = (refiner.members[0].members[0][1] for refiner in (local, calm, disturbed))
    assert_allclose(found, expected, atol=1e-8, rtol=0)
    assert np.array_equal(survived, found)


def test_a_dask_frame_is_fitted_and_queried_lazily(cluster, small_memory):
    frame = table(1400, 0)
    lazy = partitioned(frame)
    model = densitas.fit(lazy, effort="quick", candidates=["independent", "mixture"], random_state=0)
    local = densitas.fit(frame, effort="quick", candidates=["independent", "mixture"], random_state=0)
    assert_allclose(model.logpdf(lazy).compute(), local.logpdf(frame), atol=1e-8)
    assert_allclose(model.impute(lazy).compute()["size"], local.impute(frame)["size"], atol=1e-8)


def test_the_command_line_uses_a_scheduler(cluster, tmp_path):
    (folder := tmp_path / "data").mkdir()
    arguments = "fit", written(folder, table(900, 0)), "--candidates", "independent,mixture", "--effort", "quick"
    for name, extra in (("local", ()), ("remote", ("--scheduler", cluster.scheduler.address))):
        result = run_cli(*arguments, "-o", tmp_path / name, *extra)
        assert result.returncode == 0, result.stderr
    assert_allclose(*(densitas.load(tmp_path / name).logpdf(folder) for name in ("local", "remote")))
