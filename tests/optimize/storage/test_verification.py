"""Tests that a checkpoint is reused only for the objective that produced its values."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import optimize

# Each source defines f, whose values depend on WEIGHT in another way.
SOURCES = {
    "constant": "def f(x): return WEIGHT * x.sum()",
    "global": "w = WEIGHT\ndef f(x): return w * x.sum()",
    "closure": "def make(w): return lambda x: w * x.sum()\nf = make(WEIGHT)",
    "partial": "f = functools.partial(lambda w, x: w * x.sum(), WEIGHT)",
    "cache": "@functools.cache\ndef w(): return WEIGHT\ndef f(x): return w() * x.sum()",
    "cached method": "class A:\n @functools.lru_cache(8)\n def w(self): return WEIGHT\nf = lambda x: A().w() * x.sum()",
    "property": "class A:\n @functools.cached_property\n def w(self): return WEIGHT\nf = lambda x: A().w * x.sum()",
    "singledispatch": "@functools.singledispatch\ndef f(x): return WEIGHT * x.sum()",
    "vectorize": "g = numpy.vectorize(lambda v: WEIGHT * v)\ndef f(x): return g(x).sum()",
    "attribute": "def f(x): return f.w * x.sum()\nf.w = WEIGHT",
    "module": "settings = types.ModuleType('settings')\nsettings.w = WEIGHT\ndef f(x): return settings.w * x.sum()",
    "local import": "write_module('w = WEIGHT')\ndef f(x):\n import helper\n return helper.w * x.sum()",
    "environment": "set_variable('W', 'WEIGHT')\ndef f(x): return int(os.environ['W']) * x.sum()",
    "node attribute": "g = networkx.Graph()\ng.add_node(0, w=WEIGHT)\ndef f(x): return g.nodes[0]['w'] * x.sum()",
    "defaultdict": "w = collections.defaultdict(lambda: WEIGHT)\ndef f(x): return w.default_factory() * x.sum()",
    "opaque": "w = (v for v in itertools.repeat(WEIGHT))\ndef f(x): return next(w) * x.sum()",
}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.fixture
def define_objective(monkeypatch):
    def write_module(text):
        Path("helper.py").write_text(text)
        sys.modules.pop("helper", None)
        monkeypatch.syspath_prepend(".")  # also invalidates the import caches

    def execute_source(source, weight):
        namespace = {"__name__": "user_script", "write_module": write_module, "set_variable": monkeypatch.setenv}
        imports = "import collections, functools, itertools, os, types, networkx, numpy\n"
        exec(imports + source.replace("WEIGHT", str(weight)), namespace)
        return namespace["f"]

    return execute_source


def run_search(objective, **options):
    return optimize.maximize(objective, 6, **{"max_evaluations": 12, "checkpoint": "run.jsonl"} | options)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_edited_function_is_rejected_and_unedited_one_resumes(source, define_objective):
    run_search(define_objective(source, 1))
    assert run_search(define_objective(source, 1)).nreused == 12
    content = Path("run.jsonl").read_bytes()
    with pytest.raises(ValueError, match="objective_id"):
        run_search(define_objective(source, 100))
    assert Path("run.jsonl").read_bytes() == content


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_experiment_repeats_the_runs_of_an_edited_function(source, define_objective):
    for weight in (1, 100):
        task = optimize.Task(define_objective(source, weight), 3)
        table = optimize.experiment("umda", task, 1, max_generations=1, workers=1, checkpoint="runs.jsonl")
        assert table["fun"].item() == 3 * weight


def test_edit_that_keeps_the_values_costs_three_evaluations_once(capsys):
    def print_and_evaluate(x):
        print("evaluating")
        return sum(0.1 * value for value in reversed(x))

    run_search(lambda x: (0.1 * x).sum())
    for expected_calls in (3, 0):
        result = run_search(print_and_evaluate)
        assert (result.nreused, result.nfev) == (12, 12)
        assert capsys.readouterr().out.count("evaluating") == expected_calls


def test_change_beside_a_large_offset_is_detected():
    run_search(lambda x: 10**15 + x.sum())
    with pytest.raises(ValueError, match="objective_id"):
        run_search(lambda x: 10**15 + 2 * x.sum())


def test_problem_that_differs_in_one_solution_is_rejected():
    table = np.arange(64.0)
    optimize.maximize(optimize.Additive(6, [(range(6), table)]), algorithm="umda", checkpoint="run.jsonl")
    table[21] = 100
    with pytest.raises(ValueError, match="objective_id"):
        optimize.maximize(optimize.Additive(6, [(range(6), table)]), algorithm="umda", checkpoint="run.jsonl")


def test_edited_choice_is_detected():
    optimize.maximize(lambda x: x["f"](), {"f": [lambda: 1, lambda: 2]}, checkpoint="run.jsonl")
    with pytest.raises(ValueError, match="objective_id"):
        optimize.maximize(lambda x: x["f"](), {"f": [lambda: 1, lambda: 3]}, checkpoint="run.jsonl")


@pytest.mark.parametrize(
    ("arguments", "choices"),
    [
        (["./program"], [1]),
        (["sh", "program"], [1]),
        (["sh", "-c", "sh ./program; true"], [1]),
        (["sh", "-c", 'sh "${0#*=}"', "--script=program"], [1]),
        (["sh", "{a}"], ["program"]),
    ],
)
def test_edited_file_of_a_command_is_detected(arguments, choices):
    def run_program(text):
        Path("program").write_text(f"#!/bin/sh\n{text}")
        Path("program").chmod(0o755)
        return optimize.maximize(optimize.Command(arguments), {"a": choices}, checkpoint="run.jsonl")

    run_program("echo 1")
    assert run_program("echo 1 # a comment").nreused == 1
    with pytest.raises(ValueError, match="objective_id"):
        run_program("echo 2")


def test_file_edited_during_the_run_is_detected_by_the_next():
    Path("program").write_text("echo 1; echo 'echo 2' > new; mv new program")
    arguments = optimize.Command(["sh", "program"]), {"a": [0]}
    optimize.maximize(*arguments, checkpoint="run.jsonl")
    with pytest.raises(ValueError, match="objective_id"):
        optimize.maximize(*arguments, checkpoint="run.jsonl")


def test_equal_objective_id_resumes_without_evaluating():
    run_search(sum, objective_id="v1")
    assert run_search(pytest.fail, objective_id="v1").nreused == 12
    with pytest.raises(ValueError, match="objective_id='v1'"):
        run_search(lambda x: -1, objective_id="v2")


def create_noisy_objective(offset):
    rng = np.random.default_rng()
    return lambda x: offset + x.sum() + rng.normal()


def test_noisy_objective_resumes_unchanged_or_with_the_id_in_the_message():
    run_search(create_noisy_objective(0), noisy=True)
    assert run_search(create_noisy_objective(0), noisy=True).nreused == 12
    with pytest.raises(ValueError, match="objective_id") as error:
        run_search(create_noisy_objective(1), noisy=True)
    objective_id = re.search(r"objective_id='(\w+)'", str(error.value))[1]
    assert run_search(create_noisy_objective(1), noisy=True, objective_id=objective_id).nreused == 12


@pytest.mark.parametrize("noisy", [False, True])
def test_noisy_file_of_format_1_resumes_unless_the_values_have_shifted(noisy):
    rng = np.random.default_rng(0)

    def measure_value(x):
        return offset + x.sum() + rng.normal()

    start = {"direction": "maximize", "space": [2] * 6, "objective": measure_value.__qualname__, "seed": 0, "told": 0}
    records = [{"start": start}, {"x": [1] * 6, "y": 6.7}, {"x": [0] * 6, "y": -0.4}]
    header = '{"format": "graphmodels-eda evaluations", "version": 1}\n\n'
    Path("run.jsonl").write_text(header + "\n".join(map(json.dumps, records)))
    offset = 1000
    with pytest.raises(ValueError, match="objective_id"):
        run_search(measure_value, noisy=noisy)
    offset = 0
    assert run_search(measure_value, noisy=noisy).nreused == 2


def test_failures_are_retried_after_the_objective_is_fixed():
    run_search(lambda x: np.nan if x[0] else x.sum(), max_evaluations=64)
    for expected_reused in (32, 64):
        result = run_search(sum, max_evaluations=64)
        assert (result.fun, result.nfailed, result.nreused) == (6, 0, expected_reused)


def test_exception_in_a_reevaluation_is_named():
    run_search(sum)
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        run_search(lambda x: 1 // 0)
