"""Saving and loading models, including files of released formats and damaged files."""

import datetime as dt
import json
import pickle
import zipfile
from decimal import Decimal
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphmodels as gm
from tests import reference

SAMPLES = Path(__file__).parent / "samples"
CODES = reference.random_codes(np.random.default_rng(0), 300, [3] * 5)


@pytest.fixture
def model_path(tmp_path):
    gm.MixtureOfTrees(2, max_iter=2, tol=0, random_state=0).fit(CODES).save(tmp_path / "model.gm")
    return tmp_path / "model.gm"


def replace_array(model_path, name, transform):
    with np.load(model_path) as archive:
        arrays = dict(archive)
    with model_path.open("wb") as stream:
        np.savez(stream, **arrays | {name: transform(arrays[name])})


def edit_header(model_path, **changes):
    replace_array(
        model_path,
        "header",
        lambda old: np.frombuffer(json.dumps(json.loads(old.tobytes()) | changes).encode(), np.uint8),
    )


@pytest.mark.parametrize(
    "estimator",
    [
        gm.Independent(states=[np.arange(3)] * 5, random_state=np.random.default_rng(0)),
        gm.ChowLiuTree(prior=0, required_edges=[(0, 4)]),
        gm.JunctionTree(nx.cycle_graph(5)),
        gm.OrderedCliqueGraph(),
        gm.KikuchiApproximation(narrow=False),
        gm.MixtureOfTrees("auto", max_iter=3, tol=0),
        gm.MixtureOfKikuchi(2, max_iter=2, tol=0),
        gm.BayesianNetwork(local_structure=True),
        gm.Polytree(),
        gm.Chain(),
        gm.MarginalProduct(),
        gm.AutoDensity(effort=0.001),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_loaded_model_equals_the_saved_one(estimator, model_path):
    estimator.fit(CODES).save(model_path)
    loaded = gm.load(model_path)
    assert type(loaded) is type(estimator)
    assert vars(loaded).keys() == vars(estimator).keys()
    assert repr(getattr(loaded, "structure_", None)) == repr(getattr(estimator, "structure_", None))
    np.testing.assert_array_equal(loaded.score_samples(CODES), estimator.score_samples(CODES))
    np.testing.assert_array_equal(loaded.sample(50, random_state=0), estimator.sample(50, random_state=0))
    assert np.isfinite(loaded.fit(CODES).score(CODES))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(["01", "None", "=é\n"]),
        pd.Series([1, "1", (1, 2.5)]),
        pd.Series([b"a", Decimal("1.10"), 2**80]),
        pd.Series([dt.date(2020, 1, 2), dt.time(3, 4), dt.timedelta(5)]),
        pd.Series([1, 2, 3], dtype="UInt8"),
        pd.Series(list("xyz")).convert_dtypes(dtype_backend="pyarrow"),
        pd.Series([0, 1, 2], dtype=pd.SparseDtype(float, 0)),
        pd.Series([0.1, 0.2, 0.3], dtype="f4"),
        pd.Series(pd.Categorical(list("cab"), list("cbaz"), ordered=True)),
        pd.Series(pd.cut([1, 5, 9], [-np.inf, 2, 6, np.inf])),
        pd.Series(pd.date_range("2020-03-28", periods=3, tz="Europe/Madrid")),
        pd.Series(pd.to_timedelta([1, 2, 3], "D")),
        pd.Series(pd.period_range("2020", periods=3, freq="Q")),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_and_dtypes_round_trip(labels, model_path):
    frame = pd.DataFrame({("a", 1): labels.take(CODES[:, 0]).array, ("b", 2): CODES[:, 1] > 0})
    model = gm.ChowLiuTree().fit(frame)
    model.save(model_path)
    pd.testing.assert_frame_equal(gm.load(model_path).sample(30, random_state=0), model.sample(30, random_state=0))
    assert gm.load(model_path).states_ == model.states_


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.gm")), ids=lambda sample: sample.stem)
def test_files_of_every_released_version_are_read(sample):
    expected = json.loads(sample.with_suffix(".json").read_text())
    np.testing.assert_allclose(
        gm.load(sample).score_samples(pd.DataFrame(expected["rows"])), expected["scores"], rtol=1e-5
    )


def test_current_format_version_has_a_sample_file(model_path):
    with np.load(model_path) as archive:
        version = json.loads(archive["header"].tobytes())["version"]
    assert list(SAMPLES.glob(f"v{version}-*.gm"))


def test_truncation_or_bit_flip_is_detected_or_harmless(model_path):
    content = model_path.read_bytes()
    scores = gm.load(model_path).score_samples(CODES)
    for offset in range(0, len(content), 23):
        model_path.write_bytes(content[:offset])
        with pytest.raises(ValueError, match=r"model\.gm is"):
            gm.load(model_path)
        model_path.write_bytes(content[:offset] + bytes([content[offset] ^ 16]) + content[offset + 1 :])
        try:
            loaded = gm.load(model_path)
        except ValueError:
            continue
        np.testing.assert_array_equal(loaded.score_samples(CODES), scores)


def test_newer_format_version_is_rejected(model_path):
    edit_header(model_path, version=99)
    with pytest.raises(ValueError, match=r"version 99.* upgrade"):
        gm.load(model_path)


def test_loading_executes_no_code(model_path):
    marker = model_path.with_name("marker")

    class Touch:
        def __reduce__(self):
            return Path.touch, (marker,)

    content = model_path.read_bytes()
    for corrupt_file in (
        lambda: model_path.write_bytes(pickle.dumps(Touch())),
        lambda: replace_array(model_path, "0", lambda _: np.array([Touch()])),
        lambda: edit_header(model_path, estimator="write_uai", parameters={"path": str(marker)}),
        lambda: zipfile.ZipFile(model_path, "w").close(),
    ):
        model_path.write_bytes(content)
        corrupt_file()
        with pytest.raises(ValueError, match="not a graphmodels model file"):
            gm.load(model_path)
    assert not marker.exists()


def test_failed_save_keeps_the_old_file(model_path, monkeypatch):
    content = model_path.read_bytes()
    with pytest.raises(TypeError, match="cannot be saved"):
        gm.Independent().fit([[object()]]).save(model_path)

    def fill_disk(stream, **_):
        stream.write(b"PK")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez_compressed", fill_disk)
    with pytest.raises(OSError, match=r"No space.*model\.gm"):
        gm.Independent().fit(CODES).save(model_path)
    assert model_path.read_bytes() == content
    assert list(model_path.parent.iterdir()) == [model_path]
