"""The time and the peak memory, beyond the input, of fitting a tree to large tables. Linux only."""

import multiprocessing
import re
from pathlib import Path

import numpy as np
import pandas as pd
from common import time_call
from scipy import sparse

import graphmodels as gm

ROW_COUNTS = (250_000, 500_000, 1_000_000)


def generate_dense_array(row_count):
    """Return 1,000 binary columns."""
    return np.unpackbits(np.random.default_rng(0).integers(256, size=(row_count, 125), dtype=np.uint8), axis=1)


def generate_frame(row_count):
    columns = {f"c{index}": column.copy() for index, column in enumerate(generate_dense_array(row_count).T)}
    return pd.DataFrame(columns, copy=False)


def generate_incomplete_array(row_count):
    table = generate_dense_array(row_count).astype(np.float32)
    table.ravel()[np.random.default_rng(1).integers(table.size, size=table.size // 100)] = np.nan
    return table


def generate_sparse_matrix(row_count):
    return sparse.random_array((row_count, 10_000), density=0.001, format="csr", rng=0).astype(bool).astype(float)


GENERATORS = {
    "dense": generate_dense_array,
    "frame": generate_frame,
    "incomplete": generate_incomplete_array,
    "sparse": generate_sparse_matrix,
}


def read_memory_mebibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_fit(name, row_count):
    table = GENERATORS[name](row_count)
    model = gm.ChowLiuTree()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak resident size
    initial_mebibytes = read_memory_mebibytes("VmRSS")
    _, seconds = time_call(model.fit, table)
    peak_mebibytes = read_memory_mebibytes("VmHWM") - initial_mebibytes
    print(f"{name:10} {table.shape!s:18} {seconds:6.1f} s {peak_mebibytes:6.0f} MiB", flush=True)


def main():
    for name in GENERATORS:
        for row_count in ROW_COUNTS:
            process = multiprocessing.Process(target=measure_fit, args=(name, row_count))
            process.start()
            process.join()


if __name__ == "__main__":
    main()
