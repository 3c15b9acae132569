import pytest

import optimize
from optimize.problems import OneMax
from optimize.storage.run_log import open_run_log


def test_log_of_format_1_opens(tmp_path):
    path = tmp_path / "runs"
    path.write_text('{"format": "graphmodels-eda runs", "version": 1}\n\n{"key": "k", "run": {"fun": 3}}')
    with open_run_log(path) as run_log:
        assert run_log.runs == {"k": {"fun": 3}}


def test_other_file_is_rejected_and_unchanged(tmp_path):
    path = tmp_path / "notes"
    path.write_text("my notes\n")
    with pytest.raises(ValueError, match="not a checkpoint"):
        optimize.experiment("umda", OneMax(5), checkpoint=path)
    assert path.read_text() == "my notes\n"
