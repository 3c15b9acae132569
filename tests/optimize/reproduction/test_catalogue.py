from unittest import mock

import numpy as np
import pytest

import optimize
from optimize.experiments import runner
from optimize.reproduction.catalogue import normalize_table_name


def test_kikuchi_sampling_has_the_errors_of_table_4_1():
    cells = optimize.reproduce("4.1", 15)
    np.testing.assert_allclose(cells["ours"], cells["published"], rtol=0.4)


def test_table_names_are_normalized():
    assert [normalize_table_name(name) for name in ("Table 2.7", "figure-4.3")] == ["2.7", "fig4.3"]


def create_successful_record(trial):
    return trial.key, {"success": True, "fun": 0.0, "generations": 1, "nfev": 9, "nproposed": 9, "seconds": 0.0}


@pytest.mark.parametrize("name", ["2.2", "2.8", "4.2", "4.8", "fig2.3", "fig4.3", "elitism"])
def test_table_has_one_value_for_each_row_column_and_measure(name, tmp_path):
    """The trials are mocked, because the real ones take minutes."""
    (tmp_path / "uf20-01.cnf").write_text("p cnf 2 1\n1 2 0\n")
    with mock.patch.object(runner, "execute_trial", create_successful_record), mock.patch.object(runner, "Run"):
        cells = optimize.reproduce(name, 1, satlib=tmp_path, workers=1)
    assert not cells.duplicated(["row", "column", "measure"]).any()
    assert cells["published"].notna().any()
    assert set(cells.query("measure == 'success, %'")["ours"].dropna()) == {100}
