import sys

import pytest

import optimize


@pytest.mark.parametrize(("is_terminal", "progress"), [(False, None), (True, False)])
def test_run_is_silent_without_a_terminal_or_with_progress_off(capsys, monkeypatch, is_terminal, progress):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    optimize.maximize(sum, 5, progress=progress)
    assert capsys.readouterr() == ("", "")


def test_bar_is_shown_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    optimize.maximize(sum, 5, max_evaluations=20)
    assert "0/20" in capsys.readouterr().err
