"""Saved models keep opening, and nothing else does."""

import io
import json
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import densitas
from densitas import DensitasError
from densitas.core.law import Law
from densitas.core.registry import class_of, homes
from densitas.selection.fit.candidates import CANDIDATES

FOLDER = Path(__file__).parent / "models"
SCORES = json.loads((FOLDER / "scores.json").read_text())
quick = settings(derandomize=True, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck))


def members(name):
    with zipfile.ZipFile(FOLDER / f"{name}.densitas") as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def load(tmp_path, parts):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        for member, content in parts.items():
            archive.writestr(member, content)
    return densitas.load(tmp_path / "model")


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def slots(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from slots(child)


def arrays_of_the_law(parts):
    law = json.loads(parts["model.json"])["model"]["fields"]["law"]
    return [f"{node[key]}.npy" for node, key in slots(law) if key == "array"]


@pytest.mark.parametrize("name", SCORES)
def test_a_saved_model_keeps_its_scores(name):
    model = densitas.load(FOLDER / f"{name}.densitas")
    rows = FOLDER / (f"{name}.csv" if (FOLDER / f"{name}.csv").exists() else "rows.csv")
    # Where a value is missing, the score comes from draws, which another NumPy may make another way.
    tolerances = np.where(np.isnan(model.schema.encode(rows)).any(1) & model.is_estimated, 0.05, 1e-5)
    assert (np.abs(model.logpdf(rows) - SCORES[name]) <= tolerances).all()


def test_a_sum_in_a_file_of_the_first_format_still_holds():
    model = densitas.load(FOLDER / "sums.densitas")
    assert list(map(str, model.schema.rules)) == ["total = shop + web"]
    rows = model.given({"shop": (10, None)}).sample(500, random_state=0)
    assert (rows["total"] == rows["shop"] + rows["web"]).all()
    assert model.predict({"shop": [12], "total": [50]}, "web")[0] == 38


def test_every_candidate_has_a_file_and_every_law_a_check():
    assert set(CANDIDATES) <= set(SCORES)
    for name, kind in zip(homes(), map(class_of, homes()), strict=True):
        assert not hasattr(kind, "log_prob") or kind.validate is not Law.validate, name


@pytest.mark.parametrize("name", ["warped-mixture", "latent-tree", "kernel", "histogram", "stack", "rules"])
def test_an_array_of_the_wrong_shape_or_with_a_wild_index_is_refused(tmp_path, name):
    parts = members(name)
    assert load(tmp_path, parts).rows in (120, 400)
    for member in arrays_of_the_law(parts)[:: 7 if name == "rules" else 1][:25]:
        array = np.load(io.BytesIO(parts[member]))
        wild = [array + 1000, array - 1000] if array.dtype.kind == "i" else []
        for changed in [array[:-1], array[..., :-1], array[None], *wild] if array.size else []:
            with pytest.raises(DensitasError, match="damaged"):
                load(tmp_path, parts | {member: npy(changed)})


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    parts = members("mixture")
    (tmp_path / "pickled").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(DensitasError, match="not a densitas model"):
        densitas.load(tmp_path / "pickled")
    for change in (
        {"0.npy": npy(np.array([Trap()]))},
        {"model.json": parts["model.json"].replace(b'"schema"', b'"pathlib:Path"')},
    ):
        with pytest.raises(DensitasError, match="not a densitas model"):
            load(tmp_path, parts | change)
    assert not (tmp_path / "ran").exists()


def test_a_newer_or_oversized_file_says_so(tmp_path, monkeypatch):
    with pytest.raises(DensitasError, match="Upgrade densitas"):
        load(tmp_path, {"model.json": json.dumps({"format": "densitas", "version": 99})})
    monkeypatch.setattr("densitas.core.storage.LARGEST_MODEL", 100_000)
    with pytest.raises(DensitasError, match="limit is 100,000"):
        load(tmp_path, members("normal") | {"9.npy": bytes(100_000)})


@quick
@given(st.data())
def test_damage_is_refused_or_harmless(tmp_path, data):
    content = bytearray((FOLDER / "mixture.densitas").read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        content[place] ^= data.draw(st.integers(1, 255))
    else:
        del content[place:]
    (tmp_path / "model").write_bytes(content)
    try:
        model = densitas.load(tmp_path / "model")
    except DensitasError:
        return
    whole = densitas.load(FOLDER / "mixture.densitas")
    assert_array_equal(model.sample_coded(5, 0), whole.sample_coded(5, 0))


@quick
@given(
    st.sampled_from(sorted(SCORES)),
    st.randoms(use_true_random=False),
    st.sampled_from([None, -1, 0, 99, 0.5, "x", [], [0], {}, {"array": 0}]),
)
def test_any_edit_gives_a_model_that_scores_or_our_error(tmp_path, name, random, value):
    parts = members(name)
    document = json.loads(parts["model.json"])
    node, key = random.choice(list(slots(document)))
    node[key] = value
    with suppress(DensitasError), np.errstate(all="ignore"):
        assert load(tmp_path, parts | {"model.json": json.dumps(document)}).logpdf(FOLDER / "rows.csv").shape == (6,)
