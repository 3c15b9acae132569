"""Input containers, dtypes and labels, and the errors for invalid tables."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import graphmodels as gm
from tests import reference

BITS = reference.random_codes(np.random.default_rng(0), 300, [2] * 5)
CODES = reference.random_codes(np.random.default_rng(0), 300, [3] * 5)


def make_labeled_frame():
    return pd.DataFrame(
        {
            "colour": np.array(["blue", "green", "red"])[CODES[:, 0]],
            ("a", 1): pd.Categorical.from_codes(CODES[:, 1], ["low", "mid", "high"], ordered=True),
            7: (10 * CODES[:, 2] - 10).astype(np.int16),
            "size": pd.array(CODES[:, 3], "Int64"),
            "when": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(CODES[:, 4], "D"),
        }
    )


@pytest.mark.parametrize(
    ("codes", "table"),
    [
        *((BITS, BITS.astype(dtype)) for dtype in (bool, "i1", "u8", ">i2", "f2", "f4", object, str)),
        (BITS, 2 * BITS - 1),
        (BITS, np.asfortranarray(BITS)),
        (CODES, CODES.astype(float)),
        (CODES, CODES * 300),
        (CODES, np.asfortranarray(CODES * 127.0 - 128)),
        (CODES, CODES * [1, 2, 3, 4, 50] - [0, 1, 2, 3, 0]),
        (CODES, CODES.astype("M8[D]")),
        (CODES, np.array([b"a", b"b", b"c"])[CODES]),
    ],
)
def test_array_dtype_does_not_change_the_model_and_is_preserved(codes, table):
    model = gm.ChowLiuTree().fit(table)
    baseline = gm.ChowLiuTree().fit(codes)
    np.testing.assert_allclose(model.score_samples(table), baseline.score_samples(codes))
    rows = model.sample(100, random_state=0)
    assert rows.dtype == table.dtype
    np.testing.assert_allclose(model.score_samples(rows), baseline.score_samples(baseline.sample(100, random_state=0)))


@pytest.mark.parametrize("codes", [BITS, CODES])
@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist, pd.DataFrame])
def test_container_type_does_not_change_the_scores(codes, convert):
    scores = gm.ChowLiuTree().fit(convert(codes)).score_samples(convert(codes))
    np.testing.assert_allclose(scores, gm.ChowLiuTree().fit(codes).score_samples(codes))


@pytest.mark.parametrize(
    "frame",
    [
        make_labeled_frame(),
        pd.DataFrame(BITS == 1, columns=list("abcde")),
        pd.DataFrame(BITS).astype({0: bool, 1: float, 2: "boolean"}),
    ],
)
def test_frames_keep_their_labels_and_dtypes(frame):
    model = gm.ChowLiuTree().fit(frame)
    for rows in (model.sample(200, random_state=0), model.most_probable(3)):
        pd.testing.assert_series_equal(rows.dtypes, frame.dtypes)
        assert all(set(rows[column]) <= set(frame[column]) for column in frame)
    np.testing.assert_array_equal(model.score_samples(frame.iloc[:, ::-1]), model.score_samples(frame))


def test_integer_column_labels_are_matched_by_name_after_fitting_an_array():
    model = gm.ChowLiuTree().fit(CODES)
    np.testing.assert_array_equal(model.score_samples(pd.DataFrame(CODES).iloc[:, ::-1]), model.score_samples(CODES))


def test_graphs_evidence_and_marginals_use_labels():
    frame = make_labeled_frame()
    model = gm.JunctionTree([("colour", 7)], prior=0).fit(frame)
    expected = frame.loc[frame[7] == -10, "colour"].value_counts(normalize=True)
    assert model.marginals({7: -10})["colour"].to_dict() == pytest.approx(expected.to_dict())
    assert set(model.sample(20, {"colour": "red"})["colour"]) == {"red"}
    assert model.score(frame) == pytest.approx(gm.JunctionTree([(0, 2)], prior=0).fit(CODES).score(CODES))
    assert list(gm.MixtureOfTrees(2).fit(frame).to_markov_network().variables) == [*frame, "component"]


@pytest.mark.parametrize(
    ("table", "states", "expected"),
    [
        ([[0, 1]], None, [[0, 1], [0, 1]]),
        ([[0, 2], [0, 0]], None, [[0], [0, 2]]),
        ([["b", 1], ["a", 1]], None, [["a", "b"], [1]]),
        ([[0, 1]], [range(3), [1, 0]], [[0, 1, 2], [1, 0]]),
        (np.array([["a", "b"]]), {1: ["b", "longer"]}, [["a"], ["b", "longer"]]),
        (np.zeros((1, 1), np.uint8), [range(300)], [list(range(300))]),
        (pd.DataFrame({0: pd.Categorical(["x"], ["y", "x"])}), None, [["y", "x"]]),
    ],
)
def test_states_are_inferred_or_declared(table, states, expected):
    model = gm.Independent(states=states, prior=1e6).fit(table)
    assert list(model.states_.values()) == expected
    samples = pd.DataFrame(model.sample(5000, random_state=0))
    assert [set(samples[column]) for column in samples] == list(map(set, expected))


@pytest.mark.parametrize(
    ("table", "error_type", "expected_message"),
    [
        (np.zeros(5), ValueError, "two dimensions"),
        (np.zeros((0, 3)), ValueError, "no rows"),
        (np.zeros((3, 0)), ValueError, "no columns"),
        ([[0, 1], [0]], ValueError, "differ in length"),
        ("data.csv", TypeError, "array, a DataFrame"),
        ([[2, None], [1, np.nan]], ValueError, "column 1 is empty"),
        ([[0, np.inf]], ValueError, "column 1 holds an infinite"),
        (pd.DataFrame({"a": [[1], [2]]}), TypeError, "column 'a'"),
        (pd.DataFrame([[0, 1]], columns=["a", "a"]), ValueError, "more than one column named 'a'"),
        (pd.DataFrame({"id": range(5000)}), ValueError, "'id' has over 1,000 distinct values"),
        (np.broadcast_to(0, (10**9, 10**4)), MemoryError, "memory limit"),
        (np.zeros((2, 200_000), bool), MemoryError, "all pairs of 200,000 columns"),
    ],
)
def test_invalid_table_is_rejected(table, error_type, expected_message):
    with pytest.raises(error_type, match=expected_message):
        gm.ChowLiuTree().fit(table)


@pytest.mark.parametrize(
    ("states", "expected_message"),
    [
        ([[0, 1]], "lists 1 variables"),
        ({"z": [0]}, "no such column"),
        ({0: [0, 0]}, "repeat"),
        ({0: [0]}, "unknown state 1"),
    ],
)
def test_invalid_states_are_rejected(states, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        gm.Independent(states=states).fit(BITS)


@pytest.mark.parametrize("weights", [np.ones(3), -np.ones(300), np.zeros(300), np.full(300, np.nan), ["a"] * 300])
def test_invalid_weights_are_rejected(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        gm.Independent().fit(BITS, sample_weight=weights)


def test_invalid_query_rows_and_sample_sizes_are_rejected():
    frame_model = gm.Independent().fit(make_labeled_frame())
    bit_model = gm.Independent().fit(BITS)
    for model, table, expected_message in [
        (frame_model, make_labeled_frame().assign(colour="pink"), "unknown state 'pink' of variable 'colour'"),
        (frame_model, make_labeled_frame().drop(columns="size"), "lacks the columns 'size'"),
        (frame_model, make_labeled_frame().assign(more=1), "unknown columns 'more'"),
        (bit_model, BITS[:, :3], "3 features, but .* 5"),
        (gm.Independent().fit(2 * BITS - 1), BITS, "unknown state 0"),
        (gm.Independent().fit(2 * BITS - 1), 254 * BITS + 1, "unknown state 255"),
        (bit_model, BITS * 256, "unknown state 256"),
        (bit_model, BITS / 2, "unknown state 0.5"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            model.score(table)
    with pytest.raises(ValueError, match="n_samples"):
        bit_model.sample(-1)
    for model in (bit_model, gm.MixtureOfTrees(2).fit(BITS)):
        with pytest.raises(MemoryError, match="memory limit"):
            model.sample(10**30)
