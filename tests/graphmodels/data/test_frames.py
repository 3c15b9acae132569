"""Data frames of other libraries, Arrow's view types, and floats of different precisions."""

import datetime as dt

import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import graphmodels as gm

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"often": RNG.random(200) < 0.9, "rarely": RNG.random(200) < 0.1, "pet": RNG.choice(["cat", "dog", "eel"], 200)}
)
CONVERTERS = {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.table,
    "arrow with index": lambda frame: pa.table(frame.set_axis(np.arange(len(frame)) ** 2)),
    "record batch": pa.RecordBatch.from_pandas,
    "dask": lambda frame: dd.from_pandas(frame, 2),
    "narwhals": lambda frame: nw.from_native(pl.from_pandas(frame)),
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_columns_are_matched_by_name(convert):
    expected = gm.ChowLiuTree().fit(FRAME).score_samples(FRAME)
    reversed_frame = FRAME.iloc[:, ::-1]
    np.testing.assert_array_equal(gm.ChowLiuTree().fit(FRAME).score_samples(convert(reversed_frame)), expected)
    model = gm.ChowLiuTree().fit(convert(FRAME))
    np.testing.assert_array_equal(model.score_samples(reversed_frame), expected)
    assert model.sample(5).dtypes.map(lambda dtype: dtype.kind).to_dict() == {"often": "b", "rarely": "b", "pet": "O"}
    assert list(gm.independence_graph(convert(FRAME))) == list(FRAME)
    with pytest.raises(ValueError, match="lacks the columns 'pet'"):
        model.score(convert(FRAME.rename(columns={"pet": "animal"})))


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_integer_labels_match_their_text(convert):
    codes = (FRAME[["often", "rarely"]]).to_numpy(int)
    model = gm.ChowLiuTree().fit(convert(codes))
    assert model.score(pa.table({"1": codes[:, 1], "0": codes[:, 0]})) == model.score(codes)


def make_polars_frame(last_row_is_missing):
    columns = {
        "id": ([2**60 + 1, 2**60 + 2], pl.Int64),
        "flag": ([True, False], pl.Boolean),
        "dose": ([0.1, 0.2], pl.Float32),
        "text": (["x", "y"], pl.String),
        "category": (["q", "p"], pl.Categorical),
        "level": (["low", "high"], pl.Enum(["low", "medium", "high"])),
        "day": ([dt.date(2020, 1, 1), dt.date(2020, 1, 2)], pl.Date),
    }
    series = [
        pl.Series(name, [*values * 20, None if last_row_is_missing and name != "text" else values[0]], dtype)
        for name, (values, dtype) in columns.items()
    ]
    return pl.DataFrame(series)


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.clone, pl.DataFrame.to_arrow, pa.table], ids=["polars", "arrow", "views"]
)
def test_impute_returns_the_same_frame_type_and_schema(convert, tmp_path):
    incomplete = convert(make_polars_frame(last_row_is_missing=True))
    gm.ChowLiuTree().fit(incomplete).save(tmp_path / "model.gm")
    model = gm.load(tmp_path / "model.gm")
    imputed = model.impute(incomplete)
    assert type(imputed) is type(incomplete)
    assert imputed.schema == incomplete.schema
    assert pl.DataFrame(imputed).equals(make_polars_frame(last_row_is_missing=False))
    assert model.states_["level"] == ["low", "medium", "high"]


def test_impute_fills_a_column_of_null_type():
    imputed = gm.ChowLiuTree().fit(FRAME).impute(pl.DataFrame({"pet": ["cat"], "often": [None], "rarely": [False]}))
    assert imputed.to_dicts() == [{"pet": "cat", "often": True, "rarely": False}]


@pytest.mark.parametrize("is_dictionary", [False, True])
@pytest.mark.parametrize("arrow_type", [pa.string_view(), pa.binary_view()])
def test_view_columns_are_sampled_and_imputed(arrow_type, is_dictionary, tmp_path):
    array = pa.array(["a", "b", "a", None], arrow_type)
    frame = pd.DataFrame({"text": pd.arrays.ArrowExtensionArray(array.dictionary_encode() if is_dictionary else array)})
    gm.Independent().fit(frame).save(tmp_path / "model.gm")
    model = gm.load(tmp_path / "model.gm")
    for rows in (model.sample(2000), model.most_probable(), model.impute(frame)):
        assert rows["text"].dtype == frame["text"].dtype
        assert set(rows["text"].tolist()) <= set(array[:2].to_pylist())


def make_doses(dtype, doses=(0.1, 0.2)):
    return pd.DataFrame({"dose": pd.Series([*doses] * 20, dtype=dtype), "recovered": [0, 1] * 20})


@pytest.mark.parametrize("dtype", ["float16", "float32", "Float32", "float32[pyarrow]", "float64"])
@pytest.mark.parametrize("dose", [0.1, np.float64(0.1), np.float32(0.1), float(np.float32(0.1))])
def test_float_state_is_evidence_in_any_precision(dtype, dose):
    model = gm.ChowLiuTree().fit(make_doses(dtype))
    assert model.marginals({"dose": dose})["recovered"][0] > 0.9
    with pytest.raises(ValueError, match="unknown state"):
        model.marginals({"dose": 0.10001})


@pytest.mark.parametrize("doses", [(0.1, 0.2), (1 / 3, 2 / 3), (1e11, 3e20)])
@pytest.mark.parametrize(("fit_dtype", "query_dtype"), [("float32", "float64"), ("float64", "float32")])
def test_columns_match_across_precisions(fit_dtype, query_dtype, doses):
    model = gm.ChowLiuTree().fit(make_doses(fit_dtype, doses))
    expected = make_doses(query_dtype, doses)
    assert model.score(expected) == model.score(make_doses(fit_dtype, doses))
    assert model.marginals()["dose"][doses[0]] == pytest.approx(0.5)
    incomplete = expected.copy()
    incomplete.loc[0, "dose"] = np.nan
    pd.testing.assert_frame_equal(model.impute(incomplete), expected, check_exact=True)


@pytest.mark.parametrize("dtype", ["float32", "float32[pyarrow]"])
def test_declared_states_match_a_float32_column(dtype):
    model = gm.ChowLiuTree(states={"dose": [0.1, 0.2, 0.3]}).fit(make_doses(dtype))
    assert model.sample(5)["dose"].dtype == dtype


def test_close_float64_states_stay_distinct():
    model = gm.ChowLiuTree().fit(make_doses("float64", (0.1, 0.1 + 1e-12)))
    assert model.marginals({"dose": 0.1 + 1e-12})["recovered"][1] > 0.9
    with pytest.raises(ValueError, match="unknown state"):
        model.marginals({"dose": 0.1 + 2e-12})
