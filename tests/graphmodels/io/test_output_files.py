"""Atomicity, compression and path validation of every writer, and the values that `write_table` accepts."""

import bz2
import gzip
import io
import lzma
import os
import signal
import subprocess
import sys
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphmodels as gm
from graphmodels.io.table_files import check_table_path
from graphmodels.utils import atomic
from graphmodels.utils.figures import open_figure

FRAME = pd.DataFrame({"a": [0, 1, 1] * 7, "b": [1, 0, 1] * 7})
MODEL = gm.ChowLiuTree().fit(FRAME)


def write_figure(path):
    with open_figure(Path(path), (1, 1)):
        pass


WRITERS = {
    "out.gm": MODEL.save,
    "out.csv": lambda path: gm.write_table(FRAME, path),
    "out.parquet": lambda path: gm.write_table(FRAME, path),
    "out.npy": lambda path: gm.write_table(FRAME, path),
    "out.uai": lambda path: gm.write_uai(MODEL, path),
    "out.evid": lambda path: gm.write_uai_evidence({0: 1}, path),
    "out.MAR": lambda path: gm.write_uai_result(MODEL.marginals(), path),
    "out.png": write_figure,
}
DECOMPRESSORS = {".gz": gzip.decompress, ".BZ2": bz2.decompress, ".xz": lzma.decompress, ".zst": zstd.decompress}
# Sends SIGTERM to itself at the last step of a write.
TERMINATED_WRITE = """
import os, signal, sys, threading
from graphmodels.utils import atomic
mode = sys.argv[1]
if mode == "named":
    atomic._open_unnamed_file = lambda directory: None
setattr(os, "replace" if mode == "linked" else "fsync", lambda *_: signal.raise_signal(signal.SIGTERM))
thread = threading.Thread(target=atomic.write_text, args=(["new"], "out.txt"))
thread.start() if mode == "thread" else thread.run()
"""


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
def test_writer_compresses_by_extension(name):
    WRITERS[name](name)
    for suffix, decompress in DECOMPRESSORS.items():
        WRITERS[name](name + suffix)
        assert decompress(Path(name + suffix).read_bytes()) == Path(name).read_bytes()
    WRITERS[name](name + ".zip")
    with zipfile.ZipFile(name + ".zip") as archive:
        assert "header.npy" in archive.namelist() or archive.read(name) == Path(name).read_bytes()


@pytest.mark.parametrize("suffix", [".gz", ".zst", ".zip"])
def test_compressed_files_are_read_back(run_cli, suffix):
    MODEL.save(f"model.gm{suffix}")
    gm.write_uai(MODEL, f"model.uai{suffix}")
    assert gm.read_uai(f"model.uai{suffix}").marginals()[0][1] == pytest.approx(MODEL.marginals()["a"][1])
    for name in ("in.tsv", "in.parquet", "in.npy"):
        gm.write_table(FRAME, name + suffix)
        assert float(run_cli(f"score model.gm{suffix} {name}{suffix}").out) == pytest.approx(MODEL.score(FRAME))


def test_model_file_without_the_compression_of_its_extension_opens():
    MODEL.save("model.gm")
    assert gm.load(Path("model.gm").rename("model.gm.gz")).states_ == MODEL.states_


@pytest.mark.parametrize("has_unnamed_files", [True, False])
@pytest.mark.parametrize("name", WRITERS)
def test_failed_write_keeps_the_old_file(name, has_unnamed_files, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    Path(name).write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    if not has_unnamed_files:
        monkeypatch.setattr(atomic, "_open_unnamed_file", lambda directory: None)
    with pytest.raises(OSError, match=f"No space.*{name}"):
        WRITERS[name](name)
    assert os.listdir() == [name]
    assert Path(name).read_text() == "old"
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("mode", ["named", "linked", *(["thread"] if sys.platform == "linux" else [])])
def test_sigterm_leaves_no_temporary_file(mode):
    Path("out.txt").write_text("old")
    assert subprocess.run([sys.executable, "-c", TERMINATED_WRITE, mode]).returncode == -signal.SIGTERM
    assert os.listdir() == ["out.txt"]
    assert Path("out.txt").read_text() == "old"


def test_replacement_keeps_permissions_and_symbolic_links():
    Path("target.csv").touch(0o600)
    Path("link.csv").symlink_to("target.csv")
    gm.write_table(FRAME, "link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("target.csv").stat().st_mode & 0o777 == 0o600
    assert pd.read_csv("target.csv").equals(FRAME)


def test_inherited_descriptor_is_appended_to():
    with open("log.txt", "a") as log:
        print("before", file=log, flush=True)
        gm.write_table([[1, 2]], f"/dev/fd/{log.fileno()}")
    assert Path("log.txt").read_text() == "before\n1,2\n"


@pytest.mark.parametrize(
    ("path", "error_type"),
    [
        ("out.xlsx", ValueError),
        ("out.json.gz", ValueError),
        ("absent/out.csv", FileNotFoundError),
        ("absent/", IsADirectoryError),
        ("directory.csv", IsADirectoryError),
        ("file/out.csv", NotADirectoryError),
        ("x" * 300, OSError),
    ],
    ids=lambda value: str(value)[:20],
)
def test_check_table_path_rejects_what_write_table_rejects(path, error_type):
    Path("directory.csv").mkdir()
    Path("file").touch()
    with pytest.raises(error_type, match=path):
        check_table_path(path)
    with pytest.raises(error_type, match=path):
        gm.write_table(FRAME, path)
    check_table_path("out.csv")
    assert sorted(os.listdir()) == ["directory.csv", "file"]


def test_check_table_path_rejects_an_unwritable_directory(monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permission bits do not bind root
    with pytest.raises(PermissionError, match="not writable"):
        check_table_path("out.csv")


@pytest.mark.parametrize(
    ("values", "csv_fields", "texts"),
    [
        (["", None, "a", " a", " "], ['""', "", "a", " a", '" "'], ["", None, "a", " a", " "]),
        ([1, "1", True, 1.0], ["1", '"1"', "True", "1.0"], ["1", "'1'", "True", "1.0"]),
        ([[1, 2], "auto", None], ['"[1, 2]"', "auto", ""], ["[1, 2]", "auto", None]),
        ([{}, {}], ["{}", "{}"], ["{}", "{}"]),
        ([2**70, -1], [str(2**70), "-1"], [str(2**70), "-1"]),
        ([-np.inf, "-x"], ["-inf", "'-x"], ["-inf", "-x"]),
    ],
)
def test_write_table_accepts_any_labels(values, csv_fields, texts):
    frame = pd.DataFrame({"choice": pd.Series(values, dtype=object), "value": 0.5})
    for name in ("out.csv", "out.parquet", "out.npy"):
        gm.write_table(frame, name)
    assert Path("out.csv").read_text().splitlines()[1:] == [f"{field},0.5" for field in csv_fields]
    pd.testing.assert_series_equal(pd.read_parquet("out.parquet")["choice"], pd.Series(texts, name="choice"))
    assert np.load("out.npy").tolist() == [(text or "", 0.5) for text in texts]


def test_npy_does_not_round_integers_beside_floats():
    gm.write_table(pd.DataFrame({"id": [2**60 + 1], "value": [0.5]}), "out.npy")
    assert np.load("out.npy").tolist() == [(2**60 + 1, 0.5)]
    gm.write_table(pd.DataFrame({"id": [3], "value": [0.5]}), "out.npy")
    assert np.load("out.npy").tolist() == [[3, 0.5]]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("fit in.csv -o ./link.csv", "would replace an input"),
        ("fit absent.csv --validation in.csv -o in.csv", "would replace an input"),
        ("impute model.gm in.csv -o in.csv", "would replace an input"),
        ("show model.gm -o model.gm", "would replace an input"),
        ("impute absent.gm in.csv -o out.xlsx", "cannot be written as .xlsx"),
        ("sample absent.gm -o absent/out.csv", "cannot write there"),
        ("show model.gm -o out.doc", "extension"),
    ],
)
def test_command_validates_its_output_first(run_cli, command, expected_message):
    MODEL.save("model.gm")
    Path("link.csv").symlink_to("in.csv")
    output = run_cli(command, "a,b\n0,1\n", 2)
    assert expected_message in output.err
    assert not output.out


@pytest.mark.parametrize("is_broken_pipe", [True, False])
@pytest.mark.parametrize(
    "command", ["fit in.csv --model tree -o out", "impute model.gm in.csv -o out", "show model.gm -o out"]
)
def test_output_file_is_written_when_standard_streams_are_closed(run_cli, monkeypatch, command, is_broken_pipe):
    MODEL.save("model.gm")
    read_end, write_end = os.pipe()
    os.close(read_end)
    with io.TextIOWrapper(io.FileIO(write_end, "w"), write_through=True) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe if is_broken_pipe else None)
        patch.setattr(sys, "stderr", pipe if is_broken_pipe else None)
        run_cli(command, FRAME.to_csv(index=False) + "?,1\n", 141 if is_broken_pipe and "show" in command else 0)
        sys.stdout.close()
        sys.stderr.close()
    assert Path("out").stat().st_size
