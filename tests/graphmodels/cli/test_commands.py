"""The subcommands that read tables, on files as users save them."""

import csv
import gzip
import io
import lzma
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphmodels as gm
from graphmodels.cli.choices import MODELS
from tests import reference

CODES = reference.random_codes(np.random.default_rng(0), 60, [2, 3, 2, 3])
FRAME = pd.DataFrame(
    {
        "smoker": CODES[:, 0],
        "cough": np.array(["None", "mild", "very bad"])[CODES[:, 1]],
        "runs": np.array(["no", "yes"])[CODES[:, 2]],
        "ward": np.array(["01", "1", "02"])[CODES[:, 3]],
    }
)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines(keepends=True)
MODEL = gm.ChowLiuTree().fit(FRAME)
SCORE = MODEL.score(FRAME)


@pytest.fixture
def run_command(run_cli):
    """Run a command beside clean.gm, after writing `text` to data.csv. Return its output, or its one-line error."""
    MODEL.save("clean.gm")

    def run_and_capture(command, text=None, fails=False):
        if text is not None:
            Path("data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        output = run_cli(command, expected_status=2 if fails else 0)
        if not fails:
            return output.out
        assert output.err.count("\n") == 1
        assert not output.out
        return output.err

    return run_and_capture


def edit_alternate_rows(edit_line):
    return HEADER + "".join(edit_line(line) if index % 2 else line for index, line in enumerate(LINES))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, ""),
        *((CLEAN.replace(",", separator), "") for separator in (";", "\t", "|", " , ")),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r"), ""),
        ("sep=;\n" + CLEAN.replace(",", ";"), ""),
        (CLEAN.replace("\n", ",,\n").rstrip(), ""),
        ("".join(LINES), ""),
        (FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL), ""),
        (FRAME.assign(smoker=np.where(FRAME["smoker"], "TRUE", "FALSE")).to_csv(index=False), ""),
        (FRAME.astype({"smoker": float}).to_csv(index=False), ""),
        (edit_alternate_rows(lambda line: line.replace("yes", "YES")), ""),
        (edit_alternate_rows(str.upper), "--case ignore"),
        (edit_alternate_rows(lambda line: " " + line.replace(",", "\u00a0,")), ""),
        ("\n,,,\n" + edit_alternate_rows(lambda line: line + "\n,,,\n  \n"), ""),
        ("Survey, 2026\n\n" + CLEAN, "--skip-rows 2"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_spreadsheet_variants_give_the_same_score(run_command, text, options):
    run_command(f"fit data.csv -o m.gm --model tree {options}", text)
    assert float(run_command(f"score m.gm data.csv {options}")) == pytest.approx(SCORE)
    assert float(run_command(f"score clean.gm data.csv {options}")) == pytest.approx(SCORE)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("Survey\n" + CLEAN, "line 1 looks like a title.*--skip-rows 1"),
        ("Survey,,,\n,,,\n" + CLEAN, "line 1 looks like a title.*--skip-rows 2"),
        ("Made by,me,on,Monday\n" + CLEAN, "line 2 .*--skip-rows 1"),
        (CLEAN + "Source: a clinic,,,\n", "line 62 looks like a total or a note"),
        (CLEAN + CLEAN, "line 62 repeats line 1"),
        (CLEAN + "1,mild\n", "line 62 has 2 cells, but the others have 4"),
        (CLEAN.replace("01\n", '"01\n', 1), "opens a quote"),
        (edit_alternate_rows(str.upper), "'cough' has both .* --case ignore"),
        (CLEAN.replace("runs", "ward"), "names two columns 'ward'"),
        (CLEAN.replace("mild", "leve é").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (FRAME.to_csv(), "--drop 0"),
        (FRAME.assign(id=range(60)).to_csv(index=False), "'id' has 60 distinct values.*--drop id"),
        (FRAME.assign(kg=np.arange(60) % 30 / 4).to_csv(index=False, float_format="%.2f"), "'kg' has 30 distinct"),
        ("2019,2020\n" + "0,1\n1,1\n" * 9, "--header"),
        ("1,5,17,23\n" + "0,1,1,0\n1,0,0,1\n" * 9, "--header"),
        ("5+,yes,0\n" + "1,no,1\n2,yes,0\n" * 9, "--header"),
        ("red,small\nblue,large\ngreen,large\nblue,medium\n", "--header"),
        ("smoker,sex\n" + "smoker,m\nnon,f\n" * 9, "--header"),
        ("My survey\nsmoker\n" + "yes\nno\n" * 9, "--skip-rows 1"),
        ("Survey, 2024\nsmoker,sex\n" + "smoker,m\nnon,f\n" * 9, "--skip-rows 1"),
        ("Survey of A, B, and C\na,b\n" + "0,1\n1,0\n" * 9, "--skip-rows 1"),
        ('a,b\nyes,no\n"yes,no\nno,no\n"no,yes\nno,no\n', "line 3 opens a quote"),
        ("a,b,c\n" + "0,0,1\n1,0,1\n" * 9 + "0,1,0\n9,1,18\n", "line 21 looks like a total"),
        ("1,,0\n0,,1\n" * 9, "column 1 is empty"),
        (",a\n" + "".join(f"{k},{k % 2}\n" for k in range(9)), "--drop 0"),
        (HEADER, "no rows"),
        ("", "no rows"),
    ],
)
def test_ambiguous_or_malformed_file_is_rejected_with_its_cause(run_command, text, expected_message):
    message = run_command("fit data.csv -o m.gm --model tree", text, fails=True)
    assert re.search(f"data.csv: .*{expected_message}", message)


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ("a,b\n,blue\n" + "x,red\ny,tan\n" * 9 + ",pink\n", {"a": ["x", "y"], "b": ["blue", "pink", "red", "tan"]}),
        ("rs1\n" + "0|1\n1|1\n" * 9, {"rs1": ["0|1", "1|1"]}),
        ("yes,yes\nno,no\nno,no\n", {0: ["no", "yes"], 1: ["no", "yes"]}),
        ("0,1\n" + "yes,no\nno,no\n" * 9, {0: ["no", "yes"], 1: ["no"]}),
        ("a,b\n0,1\n1,1\n", {"a": [0, 1], "b": [0, 1]}),
    ],
)
def test_unusual_but_unambiguous_file_is_read(run_command, text, states):
    run_command("fit data.csv -o m.gm --model tree", text)
    assert gm.load("m.gm").states_ == states


def test_columns_are_matched_to_the_model(run_command):
    run_command("fit data.csv -o m.gm --model tree --drop 2", "red,1,7\nblue,0,7\n" * 9)
    assert len(run_command("score m.gm data.csv --drop 2 --rows").split()) == 18
    assert "line 1: unknown state 'green'" in run_command("score m.gm data.csv", "green,1\nred,1\nblue,0\n", fails=True)
    assert run_command("impute m.gm data.csv --missing -9", "red,\nblue,-9.0\n") == "red,1\nblue,0\n"
    assert float(run_command("score clean.gm data.csv", FRAME.assign(WARD="1").to_csv(index=False))) == pytest.approx(
        SCORE
    )


def test_labels_are_not_coerced(run_command):
    run_command(
        "fit data.csv -o m.gm --model tree --header --missing ''",
        "a,b,c,d,e\nNone,01,1.10,AA,-1\nNA,1,1.1,Aa,2\nnan,1,2,aa,2\n",
    )
    expected = [["NA", "None", "nan"], ["01", "1"], ["1.1", "1.10", "2"], ["AA", "Aa", "aa"], [-1, 2]]
    assert list(gm.load("m.gm").states_.values()) == expected


def test_missing_values_are_scored_and_imputed(run_command):
    incomplete = FRAME.astype(object).mask(np.random.default_rng(0).random(FRAME.shape) < 0.15)
    model = gm.load("clean.gm")
    text = incomplete.assign(id=range(60)).iloc[:, ::-1].to_csv(index=False, na_rep="?", sep=";")
    assert "--missing" in run_command("score clean.gm data.csv --missing NA", text, fails=True)
    np.testing.assert_allclose(
        np.loadtxt(io.StringIO(run_command("score clean.gm data.csv --rows --missing NA,?"))),
        model.score_samples(incomplete),
    )
    np.testing.assert_allclose(
        np.loadtxt(io.StringIO(run_command("score clean.gm data.csv --anomaly --missing ?"))),
        model.anomaly_score(incomplete),
    )
    filled = model.impute(incomplete).assign(id=range(60)).iloc[:, ::-1]
    assert run_command("impute clean.gm data.csv --missing ?") == filled.to_csv(
        index=False, sep=";", lineterminator="\n"
    )
    run_command("impute clean.gm data.csv --missing ? -o out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").astype(str), filled.astype(str))
    run_command("fit data.csv -o m.gm --model tree --missing ? --drop id")
    assert gm.load("m.gm").score(FRAME) == pytest.approx(gm.ChowLiuTree().fit(incomplete.iloc[:, ::-1]).score(FRAME))


def test_compressed_and_binary_formats_are_read_and_truncation_is_reported(run_command, tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (tmp_path / "t.csv.xz").write_bytes(lzma.compress(CLEAN.encode()))
    FRAME.to_csv("t.zip", index=False)
    FRAME.to_parquet("t.parquet")
    np.save("t.npy", CODES)
    for name in ("t.csv.gz", "t.csv.xz", "t.zip", "t.parquet", "t.npy"):
        run_command(f"fit {name} -o m.gm --model tree")
        assert float(run_command(f"score m.gm {name}")) == pytest.approx(SCORE)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
        assert f"{name}: " in run_command(f"score m.gm {name}", fails=True)
    np.save("missing.npy", np.where(np.eye(60, 4), -1, CODES))
    run_command("impute m.gm missing.npy --missing -1 -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), gm.load("m.gm").impute(np.where(np.eye(60, 4), np.nan, CODES)))
    np.save("objects.npy", np.array([[{}]]))
    assert "plain values" in run_command("score m.gm objects.npy", fails=True)


@pytest.mark.parametrize("output", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_sampled_output_round_trips_and_escapes_formulas(run_command, tmp_path, output):
    labels = ["=1+1", "+a", "-x", "@SUM(A1)", "'=quoted", "a;=b", 'say "hi"\nthen', "-5"]
    frame = pd.DataFrame({"=name": labels * 8, "n": [-1, 2] * 32, "x": [-0.5, 1e-7] * 32, "t": [True, False] * 32})
    model = gm.ChowLiuTree().fit(frame)
    model.save("m.gm")
    run_command(f"sample m.gm -n 200 --seed 1 -o {output}")
    scores = np.loadtxt(io.StringIO(run_command(f"score m.gm {output} --rows")))
    np.testing.assert_array_equal(scores, model.score_samples(model.sample(200, random_state=1)))
    run_command(f"fit {output} -o again.gm --model tree")
    assert gm.load("again.gm").states_ == model.states_
    cells = {cell for row in csv.reader(io.StringIO(run_command("sample m.gm -n 200 --seed 1"))) for cell in row}
    assert {cell for cell in cells if cell[0] in "=+-@"} == {"-5", "-1", "-0.5"}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_fitted_sampled_and_shown(run_command, name):
    options = {"auto": "--effort 0.001", "mixture-of-kikuchi": "--components 2"}.get(name, "")
    run_command(f"fit data.csv -o m.gm --model {name} --seed 0 {options}", CLEAN)
    rows = pd.read_csv(io.StringIO(run_command("sample m.gm -n 20 --evidence ward=01 smoker=1")), dtype=str)
    assert rows[["ward", "smoker"]].drop_duplicates().to_numpy().tolist() == [["01", "1"]]
    assert run_command("show m.gm").startswith(f"{MODELS[name]} over 4 columns")


def test_show_writes_a_figure(run_command):
    run_command("show clean.gm -o graph.png")
    assert Path("graph.png").read_bytes().startswith(b"\x89PNG")


def test_show_prints_the_strongest_dependency_first(run_command):
    first, second, _ = gm.load("clean.gm").dependencies().iloc[0]
    assert run_command("show clean.gm --top 1").endswith(f"{first} -- {second}\n")


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("fit absent.csv -o m.gm", "absent.csv: No such file"),
        ("fit data.csv -o nowhere/m.gm", "cannot write there"),
        ("fit data.csv -o data.csv", "would replace an input"),
        ("fit data.csv -o m.gm --model tree --components 2", "does not apply"),
        ("fit data.csv -o m.gm --require smoker age", "no column 'age'"),
        ("score data.csv clean.gm", "data.csv is not a graphmodels model"),
        ("sample clean.gm --evidence cough=loud", "unknown state 'loud' of variable 'cough'"),
    ],
)
def test_invalid_arguments_are_reported(run_command, command, expected_message):
    assert expected_message in run_command(command, CLEAN, fails=True)


def test_unknown_state_is_reported_with_its_line(run_command):
    message = run_command("score clean.gm data.csv", CLEAN + "\n1,loud,no,1\n", fails=True)
    assert "data.csv: line 63: unknown state 'loud' of variable 'cough'" in message
