import errno
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import optimize
from tests.optimize.helpers import RecordingObjective, is_process_running

# Optimises `compute_value`, and logs the process ID of each call. A call lasts long enough for a kill to land in it.
RUN_SCRIPT = """
import json, os, sys, time
import numpy as np
import optimize

def compute_value(x):
    with open("calls", "a") as calls:
        calls.write(f"{os.getpid()}\\n")
    time.sleep(0.003)
    return float(np.sin(x @ np.arange(24)) + x.sum())

optimize.maximize(compute_value, 24, checkpoint="run.jsonl", **json.loads(sys.argv[1]))
"""

# A file as format 1 writes it, with a last line that a kill truncated. Every later release must read this.
FORMAT_1_TEXT = """{"format": "graphmodels-eda evaluations", "version": 1}

{"start":{"direction":"minimize","space":[["'a'",["1","2","3"]],["'b'",["'x'","None"]]],"command":null,\
"objective":"cost","seed":7,"release":"0.1.0","told":0}}
{"x":[2,1],"y":-4.5}
{"x":[0,0],"y":null}
{"x":[1,1],"y":Infinity}
{"x":[1,0],"y":-9"""


def compute_value(x):
    return float(np.sin(x @ np.arange(24)) + x.sum())


def read_strict_records(path):
    text = path.read_text()
    assert text.endswith("\n")
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def assert_processes_exit(pids, timeout_seconds=10):
    deadline = time.monotonic() + timeout_seconds
    while any(map(is_process_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def count_stored_evaluations(path):
    return sum("x" in record for record in read_strict_records(path))


@pytest.mark.parametrize(
    ("settings", "kill_points"),
    [({}, [40, 110]), ({"batch_size": 6, "workers": 2}, [80]), ({"algorithm": "umda", "noisy": True}, [110])],
    ids=["serial", "workers", "noisy"],
)
def test_sigkill_loses_only_the_running_evaluations(settings, kill_points, tmp_path, caplog):
    """A kill point is a number of calls of the objective."""
    budget = 200
    settings = {"seed": 0, "max_evaluations": budget, "objective_id": "v1"} | settings
    command = [sys.executable, "-c", RUN_SCRIPT, json.dumps(settings)]
    call_log = tmp_path / "calls"
    call_log.touch()
    for kill_point in kill_points:
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
            while len(call_log.read_text().split()) < kill_point and process.poll() is None:
                time.sleep(0.002)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert_processes_exit(set(call_log.read_text().split()))

    serial_settings = settings | {"workers": None}
    objective = RecordingObjective(compute_value)
    result = optimize.maximize(objective, 24, checkpoint=tmp_path / "run.jsonl", **serial_settings)
    assert result.evaluations.equals(optimize.maximize(compute_value, 24, **serial_settings).evaluations)
    assert "reusing" in caplog.text
    call_count = len(call_log.read_text().split()) + len(objective.calls)
    assert budget <= call_count <= budget + len(kill_points) * settings.get("workers", 1)


@pytest.mark.parametrize("settings", [{}, {"algorithm": "umda", "target": 19}, {"batch_size": 5}], ids=str)
def test_file_truncated_at_any_byte_resumes_to_the_same_result(settings, tmp_path):
    path = tmp_path / "run"
    settings = {"seed": 1, "max_evaluations": 110, "objective_id": "v1", "checkpoint": path} | settings
    expected = optimize.maximize(compute_value, 24, **settings)
    content = path.read_bytes()
    # The first lengths end within the format line and the start record.
    for length in [0, 20, 56, 100, *np.random.default_rng(0).integers(len(content), size=3), len(content)]:
        path.write_bytes(content[:length])
        objective = RecordingObjective(compute_value)
        result = optimize.maximize(objective, 24, **settings)
        assert result.evaluations.equals(expected.evaluations)
        assert result.nreused == len(re.findall(rb'"y":[^}]*}', content[:length]))
        assert len(objective.calls) == expected.nfev - result.nreused
        assert count_stored_evaluations(path) == expected.nfev


@pytest.mark.parametrize("algorithm", ["auto", "umda"])
def test_larger_budget_continues_with_the_stored_seed(algorithm, tmp_path):
    path = tmp_path / "run"
    objective = RecordingObjective(compute_value)
    for budget in (130, 250):
        result = optimize.maximize(objective, 24, algorithm=algorithm, max_evaluations=budget, checkpoint=path)
    seed = read_strict_records(path)[1]["start"]["seed"]
    expected = optimize.maximize(compute_value, 24, algorithm=algorithm, max_evaluations=250, seed=seed)
    assert result.evaluations.equals(expected.evaluations)
    assert (len(objective.calls), result.nreused) == (250, 130)


@pytest.mark.parametrize("changes", [{"seed": 2}, {"algorithm": "umda"}, {"seed": 2, "max_evaluations": 10}], ids=str)
def test_run_that_diverges_from_the_file_uses_it_as_a_warm_start(changes, tmp_path):
    objective = RecordingObjective(compute_value)
    settings = {"seed": 1, "max_evaluations": 150, "checkpoint": tmp_path / "run"}
    first = optimize.maximize(objective, 24, **settings | {"max_evaluations": 60})
    second, repeated = (optimize.maximize(objective, 24, **settings | changes) for _ in range(2))
    assert len(objective.calls) == len(set(objective.calls)) == max(60, second.nfev)
    assert second.nreused == 60
    assert second.fun >= first.fun
    assert repeated.evaluations.equals(second.evaluations)


def test_every_complete_record_of_format_1_is_reused(tmp_path):
    path = tmp_path / "run"
    path.write_text(FORMAT_1_TEXT)
    stored_values = {(3, None): -4.5, (1, "x"): np.nan, (2, None): np.inf}
    space = {"a": [1, 2, 3], "b": ["x", None]}
    result = optimize.minimize(lambda x: stored_values.get((x["a"], x["b"]), 0), space, checkpoint=path)
    assert count_stored_evaluations(path) == 6
    assert (result.x, result.fun, result.nreused, result.nfailed, result.nfev) == ({"a": 3, "b": None}, -4.5, 3, 1, 6)


@pytest.mark.parametrize(
    ("run", "argument", "space", "expected_message"),
    [
        (optimize.minimize, "{a}", {"a": [1, 2]}, "another direction"),
        (optimize.maximize, "{a}", {"a": [2, 1]}, "another space"),
        (optimize.maximize, "{a}", {"a": [1, 2], "b": [0]}, "another space"),
        (optimize.maximize, "-{a}", {"a": [1, 2]}, "another objective"),
    ],
)
def test_file_of_another_run_is_rejected_and_unchanged(tmp_path, run, argument, space, expected_message):
    path = tmp_path / "run"
    optimize.maximize(optimize.Command(["echo", "{a}"]), {"a": [1, 2]}, checkpoint=path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=expected_message):
        run(optimize.Command(["echo", argument]), space, checkpoint=path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("my notes", "not a checkpoint"), (FORMAT_1_TEXT.replace("1}", "3}", 1), "newer release")],
    ids=["other file", "newer format"],
)
def test_file_of_an_unknown_format_is_rejected_and_unchanged(tmp_path, text, expected_message):
    (tmp_path / "run").write_text(text)
    with pytest.raises(ValueError, match=expected_message):
        optimize.maximize(sum, 2, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").read_text() == text


def test_file_in_use_is_rejected(tmp_path):
    def run_nested_search(x):
        return optimize.maximize(sum, 3, checkpoint=tmp_path / "run").fun

    with pytest.raises(ValueError, match="in use"):
        optimize.maximize(run_nested_search, 3, checkpoint=tmp_path / "run")


def test_resume_retries_evaluation_that_raised(tmp_path):
    for on_error, expected_error in (("fail", ValueError), ("raise", KeyError)):
        with pytest.raises(expected_error):
            optimize.maximize(lambda x: {}["missing"], 3, on_error=on_error, checkpoint=tmp_path / "run")
    assert optimize.maximize(sum, 3, checkpoint=tmp_path / "run").nfailed == 0


def test_warm_start_skips_an_x0_that_is_stored(tmp_path):
    for seed, budget in enumerate((50, 300)):
        settings = {"x0": [0] * 24, "checkpoint": tmp_path / "run", "seed": seed, "max_evaluations": budget}
        assert optimize.maximize(compute_value, 24, algorithm="umda", **settings).nfev == budget


def test_finished_noisy_asynchronous_run_is_not_evaluated_again(tmp_path):
    objective = RecordingObjective(compute_value)
    settings = {"noisy": True, "asynchronous": True, "max_evaluations": 60, "checkpoint": tmp_path / "run"}
    with ThreadPoolExecutor(2) as executor:
        first, repeated = (optimize.maximize(objective, 24, workers=executor, **settings) for _ in range(2))
    assert len(objective.calls) == 60
    assert (repeated.fun, repeated.x.tolist()) == (first.fun, first.x.tolist())


def test_choices_without_a_repr_are_compared_by_content(tmp_path):
    class Level:
        def __init__(self, value):
            self.value = value

    for _ in range(2):
        result = optimize.maximize(lambda x: x["a"].value, {"a": [Level(1), Level(2)]}, checkpoint=tmp_path / "run")
    assert result.nreused == 2
    with pytest.raises(ValueError, match="another space"):
        optimize.maximize(pytest.fail, {"a": [Level(3), Level(2)]}, checkpoint=tmp_path / "run")


def test_non_finite_values_are_strict_json(tmp_path):
    values = [np.inf, -np.inf, np.nan, 1.5]
    for expected_reused in (0, 4):
        result = optimize.minimize(lambda x: values[x[0]], [4], checkpoint=tmp_path / "run")
        np.testing.assert_array_equal(result.evaluations.sort_values(0)["value"], values)
        assert result.nreused == expected_reused
        task = optimize.Task(lambda x: np.inf, 3)
        runs = optimize.trials("umda", task, 1, max_generations=1, workers=1, checkpoint=tmp_path / "runs")
        assert runs["fun"].item() == runs["trace"].item()[-1][2] == np.inf
    assert len(read_strict_records(tmp_path / "run")) == 6
    assert len(read_strict_records(tmp_path / "runs")) == 2


@pytest.mark.parametrize("error_code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_checkpoint_works_without_flock(error_code, tmp_path):
    with mock.patch("fcntl.flock", side_effect=OSError(error_code, os.strerror(error_code))):
        results = [optimize.maximize(sum, 2, checkpoint=tmp_path / "run") for _ in range(2)]
    assert [result.nreused for result in results] == [0, 4]


def test_checkpoints_are_synced_after_the_last_record(tmp_path):
    synced_sizes = []
    with mock.patch("os.fsync", lambda descriptor: synced_sizes.append(os.fstat(descriptor).st_size)):
        optimize.maximize(sum, 2, checkpoint=tmp_path / "run")
        assert synced_sizes[-1] == (tmp_path / "run").stat().st_size
        optimize.experiment("umda", optimize.Task(sum, 2), 1, workers=1, checkpoint=tmp_path / "runs")
        assert synced_sizes[-1] == (tmp_path / "runs").stat().st_size
