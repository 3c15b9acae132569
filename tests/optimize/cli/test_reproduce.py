from optimize.cli.main import main
from optimize.reproduction.catalogue import REPRODUCTIONS


def test_table_is_printed_as_markdown_and_plotted(tmp_path, capsys):
    assert main(["reproduce", "Table 2.6", "--runs", "1", "--workers", "1", "--plot", str(tmp_path / "plot.svg")]) == 0
    assert "| Tree-FDA | 100 (100); " in capsys.readouterr().out
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_table_on_sat_needs_the_satlib_option(capsys):
    assert main(["reproduce", "2.3"]) == 2
    assert "--satlib" in capsys.readouterr().err


def test_tables_are_listed_without_an_argument(capsys):
    assert main(["reproduce"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(REPRODUCTIONS)
