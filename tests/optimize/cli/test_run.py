import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from optimize.cli.main import main

SPACE = 'level = {min = 1, max = 5, step = 2}\nname = ["$(touch injected)", "b c"]\nfast = [true, false]\n'


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs `eda run` in a temporary directory, and returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def call_main(*arguments, space=SPACE):
        Path("space.toml").write_bytes(space.encode() if isinstance(space, str) else space)
        return main(["run", "--space", "space.toml", *arguments]), *capsys.readouterr()

    return call_main


def test_arguments_reach_the_program_without_shell_expansion(run_cli):
    script = 'echo "$1|$2|$3" >> calls; echo "size: ${#2} kB"'
    command = ["sh", "-c", script, "sh", "-O{level}", "{name}"]
    status, stdout, _ = run_cli("--json", "--workers", "2", "-o", "all.csv", "--", *command)
    report = json.loads(stdout)
    assert (status, report["value"], report["evaluations"]) == (0, len("$(touch injected)"), 12)
    assert "-O3|$(touch injected)|--fast=false" in Path("calls").read_text().splitlines()
    assert not Path("injected").exists()
    assert list(pd.read_csv("all.csv")) == ["level", "name", "fast", "value"]


def test_json_is_passed_on_stdin_and_a_second_run_reuses_the_checkpoint(run_cli):
    options = [
        "--minimize",
        "--pass",
        "json",
        "--pattern",
        r'"level": (\d+), "fast": true',
        "--checkpoint",
        "run.jsonl",
    ]
    windows_space = "\ufefflevel = [5, 1, 3]\r\nfast = [true]\r\n"
    for expected_reused in (0, 3):
        status, stdout, _ = run_cli(*options, "--", "cat", space=windows_space)
        assert (status, stdout.splitlines()[:3]) == (0, ["value: 1", "level = 1", "fast = true"])
        assert f"{expected_reused} reused" in stdout


def test_timeout_and_nonzero_status_count_as_failures(run_cli):
    script = 'if [ "$0" = 3 ]; then sleep 600; fi; echo "$0"; [ "$0" != 2 ]'
    options = ["--json", "--timeout", "1", "--on-error", "fail"]
    _, stdout, _ = run_cli(*options, "--", "sh", "-c", script, "{level}", space="level = [1, 2, 3]")
    report = json.loads(stdout)
    assert (report["solution"], report["failed"]) == ({"level": 1}, 2)


@pytest.mark.parametrize(
    ("command", "space", "expected_message"),
    [
        (["no-such-program"], SPACE, "not an executable program"),
        (["sh", "-c", "echo out of disk >&2; exit 1"], SPACE, "exited with status 1\nout of disk"),
        (["true"], "a = [1,\nb = 2", "space.toml: Invalid value (at line 2"),
        (["true"], "a = 3", "space.toml: a must be a list"),
        (["true"], "a = {min = 3, max = 1}", "the max of a"),
        (["true"], "a = []", "'a' must have"),
        (["true"], "", "number of variables"),
        (["true"], SPACE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_input_exits_with_status_2_and_a_message(run_cli, command, space, expected_message):
    status, stdout, stderr = run_cli("--", *command, space=space)
    assert (status, stdout) == (2, "")
    assert expected_message in stderr


def test_change_of_unit_is_an_error_even_if_failures_are_tolerated(run_cli):
    status, _, stderr = run_cli("--on-error", "fail", "--", "echo", "{time}", space='time = ["850ms", "1.2s"]')
    assert status == 2
    assert "in one unit" in stderr


@pytest.mark.parametrize(
    ("name", "read_table"), [("all.csv", pd.read_csv), ("all.csv.gz", pd.read_csv), ("all.parquet", pd.read_parquet)]
)
def test_output_table_supports_choices_of_mixed_types(run_cli, name, read_table):
    space = 'flag = ["", " ", "-g", ["-a", "-b"], 1, "1"]'
    status, _, stderr = run_cli("-o", name, "--", "sh", "-c", "echo 1", space=space)
    assert status == 0, stderr
    assert len(read_table(name)) == 6


@pytest.mark.parametrize(
    "options",
    [
        ["--checkpoint", "all.csv", "-o", "./all.csv"],
        ["--checkpoint", "all.csv", "-o", "link.csv"],
        ["-o", "input.csv"],
        ["-o", "missing/all.csv"],
        ["-o", "all.xlsx"],
        ["-o", "all.npy"],
        ["-o", "."],
    ],
)
def test_outputs_are_validated_before_the_first_evaluation(run_cli, options):
    Path("link.csv").symlink_to("all.csv")
    Path("input.csv").write_text("1\n")
    status, _, _ = run_cli(*options, "--", "sh", "-c", "touch evaluated; cat input.csv")
    assert status == 2
    assert not Path("evaluated").exists()


@pytest.mark.parametrize("redirection", ["", ">&-"], ids=["broken pipe", "closed descriptor"])
def test_table_is_written_when_stdout_is_closed(tmp_path, redirection):
    (tmp_path / "space.toml").write_text("a = [1, 2, 3]")
    read_end, write_end = os.pipe()
    os.close(read_end)
    script = f'"$0" -m optimize run --space space.toml -o all.csv -- echo {{a}} {redirection}'
    subprocess.run(["sh", "-c", script, sys.executable], stdout=write_end, cwd=tmp_path)
    os.close(write_end)
    assert sorted(pd.read_csv(tmp_path / "all.csv")["value"]) == [1, 2, 3]
