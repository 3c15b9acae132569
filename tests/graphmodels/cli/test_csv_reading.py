"""Missing-value markers, row alignment, headers, separators and spellings in CSV files."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphmodels as gm
from graphmodels.cli.tables import delimited

FIT = "fit in.csv -o model.gm --model tree"
IMPUTE = "impute model.gm in.csv"
SCORE_ROWS = "score model.gm in.csv --rows"
SURVEY = "smoker,cough\n" + "yes,often\nno,never\n" * 20 + "no,never\n"
COUNTRIES = "country,coast\n" + "ZA,yes\nBW,no\nNA,maybe\n" * 20


def load_states():
    return gm.load("model.gm").states_


@pytest.mark.parametrize(
    "marker", ["?", "NA", "N/A", "n/a", "nan", "NaN", "NULL", "null", "#N/A", "<NA>", " ?", '"NA"']
)
def test_default_markers_are_imputed(run_cli, marker):
    assert "as missing" in run_cli(FIT, SURVEY + f"yes,{marker}\n" * 5).err
    output = run_cli(IMPUTE)
    assert output.out == SURVEY + "yes,often\n" * 5
    assert "filled 5 missing values" in output.err


def test_numeric_column_with_markers_is_numeric(run_cli):
    run_cli(FIT, "a,b\n" + "1,TRUE\n2,FALSE\nNA,NA\n" * 9)
    assert load_states() == {"a": [1, 2], "b": [False, True]}


def test_none_is_a_label_and_impute_reports_that_nothing_was_filled(run_cli):
    run_cli(FIT, SURVEY + "no,None\n" * 5)
    assert "None" in load_states()["cough"]
    assert "filled 0 missing values" in run_cli(IMPUTE).err


def test_missing_option_replaces_the_defaults_and_is_stored(run_cli):
    text = SURVEY + "no,NA\n" * 3
    run_cli(FIT + " --missing=-9,unknown", text + "yes,unknown\nyes,-9.0\n")
    gm.load("model.gm").save("model.gm")
    assert run_cli(IMPUTE).out == text + "yes,often\n" * 2
    assert "unknown state '?'" in run_cli(IMPUTE, SURVEY + "yes,?\n", 2).err
    assert run_cli(IMPUTE + " --missing ?").out == SURVEY + "yes,often\n"


def test_validation_file_uses_the_same_markers(run_cli):
    Path("valid.csv").write_text(SURVEY + "yes,-9\n")
    run_cli("fit in.csv -o model.gm --effort 0.001 --validation valid.csv --missing=-9", SURVEY)
    assert load_states()["cough"] == ["never", "often"]


@pytest.mark.parametrize("marker", ["NA", "?", "nan"])
def test_stored_state_that_looks_like_a_marker_is_kept(run_cli, marker):
    frame = pd.DataFrame({"answer": ["yes", marker] * 20, "group": ["first", "second"] * 20})
    gm.ChowLiuTree().fit(frame).save("model.gm")
    output = run_cli(IMPUTE, f"answer,group\n{marker},{marker}\n{marker},first\n")
    assert output.out == f"answer,group\n{marker},second\n{marker},first\n"
    assert "is a state of column 'answer'" in output.err
    assert run_cli(f"{IMPUTE} --missing {marker}").out.endswith("yes,first\n")


@pytest.mark.parametrize("text", [COUNTRIES, COUNTRIES + "Other,no\n", COUNTRIES.replace("BW", "ZA")])
def test_na_among_two_letter_codes_is_ambiguous(run_cli, text):
    assert "--missing" in run_cli(FIT, text, 2).err
    run_cli(FIT + " --missing ''")
    assert run_cli(IMPUTE).out == text
    run_cli(FIT + " --missing NA")
    assert "NA" not in run_cli(IMPUTE).out


def test_na_among_the_codes_of_a_model_is_ambiguous(run_cli):
    run_cli(FIT, COUNTRIES.replace("NA", "AO"))
    assert "--missing" in run_cli(IMPUTE, "country,coast\nNA,yes\n", 2).err


@pytest.mark.parametrize("labels", [("YES", "NO"), ("no", "ok"), ("10", "20"), ("A", "B", "AB", "O")])
def test_na_among_other_short_labels_is_missing(run_cli, labels):
    run_cli(FIT, "label,bit\n" + "".join(f"{label},1\n" for label in [*labels, "NA"]) * 9)
    assert len(load_states()["label"]) == len(labels)


@pytest.mark.parametrize(
    ("text", "is_empty"),
    [
        ("smoker,cough\n,\nyes,often\n,\n", [1, 0, 1]),
        (",\nyes,often\n", [1, 0]),
        (",\n,\n", [1, 1]),
        (',\nsmoker,cough\n"",""\n , \n?,NA\n', [1, 1, 1]),
        ("\nsmoker;cough\r\nyes;often\r\n\r\n;\r\n  \r\n\r\n", [0, 1]),
        ("smoker\tcough\n\t\nyes\toften\n\t", [1, 0, 1]),
    ],
)
def test_output_has_one_row_for_each_input_row(run_cli, text, is_empty):
    run_cli(FIT, SURVEY)
    scores = np.loadtxt(io.StringIO(run_cli(SCORE_ROWS, text).out))
    assert np.isclose(scores, 0).tolist() == is_empty
    assert len(run_cli("score model.gm in.csv --anomaly").out.split()) == len(is_empty)
    rows = [line for line in run_cli(IMPUTE).out.splitlines() if "smoker" not in line]
    assert ["never" in row for row in rows] == is_empty


def test_blank_line_is_a_row_in_one_column_or_on_request(run_cli):
    run_cli(FIT, "answer\n" + "yes\nyes\nno\n" * 9)
    assert run_cli(IMPUTE, 'answer\nno\n\n""\nno\n').out == "answer\nno\nyes\nyes\nno\n"
    run_cli(FIT, SURVEY)
    assert len(run_cli(SCORE_ROWS + " --keep-empty-rows", "smoker,cough\n\nno,never\n").out.split()) == 2


def test_impute_keeps_the_text_of_other_cells(run_cli, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_LENGTH", 50)
    run_cli(FIT, SURVEY)
    fields = ["007", "NA", "", '""', " padded ", "Que\u0301bec", "+44 20 7946", "-5%", "'=1+1", '"two\n\nparagraphs"']
    text = "note,smoker,cough\n" + "".join(f"{field},YES,{{0}}\n" for field in fields) * 20
    assert run_cli(IMPUTE, text.format("?")).out == text.format("often")
    assert run_cli(IMPUTE, "note,smoker,cough\n=A1,yes,\n").out.endswith("'=A1,yes,often\n")


@pytest.mark.parametrize(("column_count", "state_count", "start"), [(4, 5, 0), (2, 2, 0), (1, 2, 0), (3, 4, 1)])
def test_column_numbers_that_could_be_data_are_ambiguous(run_cli, column_count, state_count, start):
    frame = pd.DataFrame(np.random.default_rng(0).integers(state_count, size=(50, column_count)))
    text = frame.rename(columns=lambda index: index + start).to_csv(index=False)
    assert "--header" in run_cli(FIT, text, 2).err
    gm.ChowLiuTree().fit(frame.to_numpy()).save("model.gm")
    assert "--header" in run_cli(SCORE_ROWS, expected_status=2).err
    assert len(run_cli(SCORE_ROWS + " --header").out.split()) == 50
    assert len(run_cli(SCORE_ROWS + " --no-header").out.split()) == 51


def test_column_numbers_above_bits_are_a_header(run_cli):
    run_cli(FIT, pd.DataFrame(np.random.default_rng(0).integers(2, size=(50, 6))).to_csv(index=False))
    assert load_states() == {index: [0, 1] for index in range(6)}
    assert len(run_cli(SCORE_ROWS).out.split()) == 50


@pytest.mark.parametrize(
    "text",
    [
        "red,small\n" + "blue,large\n" * 4,
        "red,small\n" + "blue,large\ngreen,medium\n" * 6,
        "red\n" + "blue\ngreen\n" * 4,
        "red,large\n" + "blue,large\ngreen,medium\n" * 20,
        "red,NA\n" + "blue,large\ngreen,medium\n" * 20,
        "red,small\n",
    ],
)
def test_first_row_with_rare_labels_is_ambiguous(run_cli, text):
    assert "--no-header" in run_cli(FIT, text, 2).err
    run_cli(FIT + " --no-header")
    assert "red" in load_states()[0]


@pytest.mark.parametrize(
    "text",
    [
        '"pet" "home"\n' + '"cat" "flat"\n"dog" "house"\n' * 30,
        "pet home\n" + "cat flat\ndog house\ndog \n" * 30,
        "  pet    home\n" + "  cat    flat \n  dog   house\n" * 30,
    ],
)
def test_space_separated_labels_need_the_separator_option(run_cli, text):
    assert "--separator space" in run_cli(FIT, text, 2).err
    run_cli(FIT + " --separator space")
    assert load_states() == {"pet": ["cat", "dog"], "home": ["flat", "house"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b\n" + "0 1\n1 10\n" * 9, {"a": [0, 1], "b": [1, 10]}),
        (" a  b\n" + " 0  1\n 1 10\n" * 9, {"a": [0, 1], "b": [1, 10]}),
        ("city\n" + "New York\nSan Jose\nBoston\n" * 9, {"city": ["Boston", "New York", "San Jose"]}),
    ],
)
def test_unambiguous_spaces_are_read(run_cli, text, expected):
    run_cli(FIT, text)
    assert load_states() == expected


@pytest.mark.parametrize(
    ("label", "variant"),
    [
        ("Qu\u00e9bec", "Que\u0301bec"),
        ("Que\u0301bec", "Qu\u00e9bec"),
        ("\ud55c", "\u1112\u1161\u11ab"),
        ("New Town", "New\u00a0Town"),
        ("New\u00a0Town", "New\u202fTown"),
        ("New Town", "New  Town"),
        ("Newtown", "New\u200btown"),
    ],
)
def test_spellings_that_render_identically_are_one_state(run_cli, label, variant):
    run_cli(FIT, f"{label} name,bit\n" + f"{label},1\nPort,0\n" * 30 + f"{variant},1\n" * 5)
    assert set(load_states()[f"{label} name"]) == {label, "Port"}
    assert run_cli(IMPUTE, f"bit,{variant} name\n,{variant}\n").out == f"bit,{variant} name\n1,{variant}\n"
    assert run_cli(f"sample model.gm -n 1 --evidence '{variant} name={variant}' bit=1").out.endswith(f"{label},1\n")


def test_compatibility_forms_are_ambiguous(run_cli):
    assert "--case" in run_cli(FIT, "unit,bit\n" + "m2,1\nm\u00b2,0\n" * 9, 2).err
    run_cli(FIT + " --case ignore")
    assert load_states()["unit"] == ["m2"]


def test_sampled_rows_read_back_with_every_state(run_cli):
    labels = ["", "a", " a", "NA", "Qu\u00e9bec", "Que\u0301bec"]
    frame = pd.DataFrame({"label": labels * 7, "dose": np.array([0.1, 0.2] * 21, "float32")})
    model = gm.ChowLiuTree().fit(frame[:-1])
    model.save("model.gm")
    run_cli("sample model.gm -n 60 --seed 0 -o in.csv")
    scores = np.loadtxt(io.StringIO(run_cli(SCORE_ROWS).out))
    np.testing.assert_array_equal(scores, model.score_samples(model.sample(60, random_state=0)))
    assert run_cli("sample model.gm -n 1 --evidence dose=0.1").out.endswith(",0.1\n")
    assert run_cli(IMPUTE, "label,dose\na,\n").out.endswith("a,0.2\n")


@pytest.mark.parametrize("chunk_length", [1, 7, 100])
def test_chunk_boundaries_do_not_change_rows_or_line_numbers(tmp_path, monkeypatch, chunk_length):
    monkeypatch.setattr(delimited, "CHUNK_LENGTH", chunk_length)
    fields = ["plain", "5'10\"", '"a\nb"', '"say ""hi""\n\nthen"', '"a,"', '""""', ""]
    rows = np.random.default_rng(0).choice(fields, (60, 3))
    text = "a,b,c\n" + "".join(",".join(row) + "\n\n" for row in rows)
    path = tmp_path / "in.csv"
    path.write_text(text.rstrip())
    grid = delimited.read_grid(path, None, 0, "utf-8", False)
    actual = {line: grid.get_row(index) for index, line in enumerate(grid.lines)}
    assert actual == {line: row for line, row in enumerate(csv.reader(io.StringIO(text)), 1) if row}
    for ending, expected_message in [("x,y\n", "line 122 has 2 cells"), ('x,y,"z\n', "line 122 opens a quote")]:
        path.write_text(text + ending)
        with pytest.raises(ValueError, match=expected_message):
            delimited.read_grid(path, None, 0, "utf-8", False)
