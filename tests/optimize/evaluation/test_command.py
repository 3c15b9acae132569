import pytest

import optimize
from optimize import Command, CommandError

ECHO_LINE = ["echo", "{line}"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [("3", 3), ("\x1b[1;32m3\x1b[0m", 3), ("f1=-.5e1", -5), ("took 0.25s.", 0.25), ("Info: 7.", 7), ("−2", -2)],
)
def test_value_is_read_from_the_last_nonempty_line(line, expected):
    assert Command(["printf", r"99\n%s\r\n\n", "{line}"])({"line": line}) == expected


@pytest.mark.parametrize("line", ["", "1,234", "real 0m1.234s", "1m30s", "0x1F", "1_000", "1.2.3", "1:30"])
def test_line_without_exactly_one_number_raises(line):
    with pytest.raises(CommandError, match=f"must hold one number, but is '{line}'"):
        Command(ECHO_LINE)({"line": line})


def test_pattern_selects_the_first_group_of_its_last_match():
    assert Command(ECHO_LINE, pattern=r"cost (\S+)")({"line": "cost 1, cost 2 after 10 steps"}) == 2


@pytest.mark.parametrize(("line", "expected_message"), [("cost high", "matches 'cost high'"), ("7", "matches nothing")])
def test_pattern_without_a_number_raises(line, expected_message):
    with pytest.raises(CommandError, match=expected_message):
        Command(ECHO_LINE, pattern=r"cost (\S+)")({"line": line})


@pytest.mark.parametrize(("flags", "expected_count"), [("", 0), ("-a -b", 1), (["-a", "-b"], 2), ([], 0)])
def test_placeholder_that_is_a_whole_argument_expands_to_any_number(flags, expected_count):
    assert Command(["sh", "-c", "echo $#", "sh", "{flags}"])({"flags": flags}) == expected_count


def test_codes_of_an_unnamed_space_are_appended_as_arguments():
    assert Command(["sh", "-c", "echo $0$1$2"])([3, 0, 7]) == 307


def test_misspelt_placeholder_raises():
    with pytest.raises(CommandError, match="the variable is named level"):
        Command(["echo", "{levle}"])({"level": 1})


@pytest.mark.parametrize(
    "lines",
    [
        ["850ms", "1.2s"],
        ["900 MB", "1.1 GB"],
        ["850", "1.2k"],
        ["90 seconds", "2 minutes"],
        ["900 requests/s", "2 requests/ms"],
        ["time (ms): 850", "time (s): 1.2"],
    ],
)
@pytest.mark.parametrize("pattern", [None, r"([\d.]+)"])
def test_values_in_different_units_are_rejected(lines, pattern):
    with pytest.raises(ValueError, match="in one unit"):
        optimize.maximize(Command(ECHO_LINE, pattern=pattern), {"line": lines}, on_error="fail")


@pytest.mark.parametrize(
    "lines", [["0", "1 second", "2 seconds", "3 seconds (cached)"], ["1 with gzip", "3 using zstd"]]
)
def test_words_that_are_not_a_change_of_unit_are_accepted(lines):
    assert optimize.maximize(Command(ECHO_LINE), {"line": lines}).fun == 3


def test_checkpoint_stores_the_unit(tmp_path):
    space = {"line": ["850ms", "1.2s"]}
    optimize.minimize(Command(ECHO_LINE), space, max_evaluations=1, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="in one unit"):
        optimize.minimize(Command(ECHO_LINE), space, checkpoint=tmp_path / "run")
