"""`impute` on Parquet and .npy files."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import graphmodels as gm

LARGE_INTEGER = 1234567890123456789
KEYS = ["first", "second", "first"] * 10


def test_unused_columns_and_metadata_are_unchanged(run_cli):
    gm.ChowLiuTree().fit(pd.DataFrame({"key": KEYS})).save("model.gm")
    table = pa.table(
        {
            "id": [LARGE_INTEGER, None],
            "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
            "flag": [True, None],
            "key": ["second", None],
            "marker": ["NA", None],
            "list": [[LARGE_INTEGER, None], None],
            "struct": [{"a": 1}, None],
            "date": [dt.date(1, 1, 1), None],
            "time": pa.array([1, None], pa.timestamp("ns", "Asia/Tokyo")),
            "price": pa.array([Decimal("1.10"), None], pa.decimal128(20, 2)),
            "nothing": [None, None],
        },
        metadata={"source": "survey"},
    )
    parquet.write_table(table, "in.parquet")
    run_cli("impute model.gm in.parquet -o out.parquet")
    actual = parquet.read_table("out.parquet")
    assert actual.equals(table.set_column(3, "key", [["second", "first"]]))
    assert actual.schema.metadata[b"source"] == b"survey"
    lines = run_cli("impute model.gm in.parquet").out.splitlines()
    assert lines[1].startswith(f'{LARGE_INTEGER},{2**64 - 1},True,second,NA,"[{LARGE_INTEGER}, None]"')
    assert lines[2] == ",,,first,,,,,,,"


@pytest.mark.parametrize(
    ("states", "arrow_type"),
    [
        ([LARGE_INTEGER, LARGE_INTEGER + 1], pa.int64()),
        ([2**64 - 1, 3], pa.uint64()),
        ([1, 2], pa.int8()),
        ([True, False], pa.bool_()),
        ([0.1, 0.2], pa.float32()),
        (["x", "y"], pa.string()),
        (["x", "y"], pa.string_view()),
        (["y", "x"], pa.dictionary(pa.int8(), pa.string(), ordered=True)),
        ([dt.date(2020, 1, 1), dt.date(2021, 1, 1)], pa.date32()),
        ([1, 2], pa.timestamp("ns", "UTC")),
        ([Decimal("1.10"), Decimal("2.00")], pa.decimal128(10, 2)),
    ],
    ids=str,
)
def test_filled_column_keeps_its_type(run_cli, states, arrow_type):
    values = [states[key == "second"] for key in KEYS]
    parquet.write_table(
        pa.table({"key": KEYS, "value": pa.array([*values[:-2], None, None], arrow_type)}), "in.parquet"
    )
    run_cli("fit in.parquet -o model.gm --model tree")
    run_cli("impute model.gm in.parquet -o out.parquet")
    actual = parquet.read_table("out.parquet")
    assert run_cli("impute model.gm in.parquet").out.count("\n") == 31
    assert actual.schema == parquet.read_schema("in.parquet")
    assert actual["value"].to_pylist() == pa.array(values, arrow_type).to_pylist()


@pytest.mark.parametrize("dtype", ["str", "category", pd.CategoricalDtype(["z", "y", "?", "x"], ordered=True)])
def test_markers_are_filled_and_the_pandas_index_is_kept(run_cli, dtype):
    expected = pd.DataFrame({"key": KEYS, "value": list("xyx") * 10}, pd.Index(range(30), name="id") ** 2)
    frame = expected.assign(value=[*expected["value"][:-1], "?"]).astype({"value": dtype})
    frame.to_parquet("in.parquet")
    run_cli("fit in.parquet -o model.gm --model tree")
    run_cli("impute model.gm in.parquet -o out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected.astype(frame.dtypes))
    assert run_cli("impute model.gm in.parquet").out == expected.to_csv(lineterminator="\n")


def test_column_of_nulls_gets_the_type_of_its_states(run_cli):
    gm.ChowLiuTree().fit(pd.DataFrame({"key": KEYS, "value": [1, 2, 1] * 10})).save("model.gm")
    parquet.write_table(pa.table({"key": KEYS[:2], "value": [None, None]}), "in.parquet")
    run_cli("impute model.gm in.parquet -o out.parquet")
    assert parquet.read_table("out.parquet")["value"].to_pylist() == [1, 2]


@pytest.mark.parametrize(
    ("dtype", "marker", "options"), [("int8", -1, "--missing=-1"), ("float32", np.nan, ""), ("U1", "?", "")]
)
def test_npy_keeps_its_dtype_and_dropped_columns(run_cli, dtype, marker, options):
    expected = np.array([[7, 1, 3], [8, 2, 4]] * 10).astype(dtype)
    array = expected.copy()
    array[0, 2] = marker
    np.save("in.npy", array)
    for drop in ("", "--drop 0"):
        run_cli(f"fit in.npy -o model.gm --model tree {options} {drop}")
        run_cli("impute model.gm in.npy -o out.npy")
        np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)


def test_csv_to_parquet_keeps_unused_text_and_missing_values(run_cli):
    gm.ChowLiuTree().fit(pd.DataFrame({"key": KEYS})).save("model.gm")
    Path("in.csv").write_text("id,key\n007,\n,second\n")
    run_cli("impute model.gm in.csv -o out.parquet")
    assert parquet.read_table("out.parquet").to_pydict() == {"id": ["007", None], "key": ["first", "second"]}
