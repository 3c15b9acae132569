import shlex
from pathlib import Path

import pytest

from graphmodels.cli.main import main


@pytest.fixture
def run_cli(tmp_path, capsys, monkeypatch):
    """Run a `graphmodels` command in a temporary directory, after writing `text` to in.csv. Return its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, text=None, expected_status=0):
        if text is not None:
            Path("in.csv").write_bytes(text.encode())
        status = main(shlex.split(command))
        output = capsys.readouterr()
        assert status == expected_status, output.err
        return output

    return run_command
