"""The display of query results, in a terminal and in a notebook."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import graphmodels as gm

NETWORK = gm.MarkovNetwork([(("<b>rain</b>", 7), [[3, 3], [1, 1]])], {"<b>rain</b>": ["a & b", "\x1b[2J"]})
EXPECTED_ROWS = [
    ["<b>rain</b>", "a & b", "0.75"],
    ["<b>rain</b>", r"'\x1b[2J'", "0.25"],
    ["7", "0", "0.50"],
    ["7", "1", "0.50"],
]


def parse_html_rows(result):
    """Return the text of each body cell. A label that was not escaped would be parsed as an element."""
    document = ElementTree.fromstring(result._repr_html_())
    return [[cell.text for cell in row] for row in document.iterfind(".//tbody/tr")]


def test_marginals_print_one_row_for_each_state():
    caption, header, *lines = repr(NETWORK.marginals()).splitlines()
    assert caption == "Marginals of 2 variables"
    assert header.split() == ["variable", "state", "probability"]
    assert [line.split() for line in lines] == [" ".join(row).split() for row in EXPECTED_ROWS]


def test_marginals_html_escapes_labels():
    assert parse_html_rows(NETWORK.marginals()) == EXPECTED_ROWS


def test_comparison_html_escapes_labels_in_table_and_caption():
    network = gm.MarkovNetwork([(("<i>", "<b>"), [[3, 3], [1, 1]])])
    comparison = gm.compare_with_pgmpy(network, variables=["<i>"])
    assert [row[:4] for row in parse_html_rows(comparison)] == [
        ["<i>", "0", "0.75", "0.75"],
        ["<i>", "1", "0.25", "0.25"],
    ]
    assert "at <i> = " in ElementTree.fromstring(comparison._repr_html_()).find("p").text
    assert repr(comparison).splitlines()[1].split() == ["variable", "state", "ours", "pgmpy", "difference"]


def test_sampled_results_show_their_standard_errors():
    marginals = NETWORK.marginals(method="gibbs", random_state=0)
    assert f"standard errors up to {marginals.diagnostics['stderr'].max():.2g}" in repr(marginals)
    assert parse_html_rows(gm.Estimate(1.5, 0.25)) == [["1.5", "0.25"]]


def test_long_table_is_truncated_by_the_pandas_options():
    marginals = gm.MarkovNetwork([((variable,), [1, 1]) for variable in range(100)]).marginals()
    assert len(parse_html_rows(marginals)) == pd.get_option("display.min_rows") + 1
    with pd.option_context("display.max_rows", None):
        assert len(repr(marginals).splitlines()) == 2 + 200


def test_to_frame_keeps_labels_and_survives_pickling():
    network = gm.MarkovNetwork([((("a", 1), "b"), np.ones((2, 2)))], {("a", 1): [False, True], "b": [0.5, 2.0]})
    frame = pickle.loads(pickle.dumps(network.marginals({"b": 2.0}))).to_frame()
    assert frame["variable"].tolist() == [("a", 1), ("a", 1), "b", "b"]
    assert list(map(repr, frame["state"])) == ["False", "True", "0.5", "2.0"]
    assert frame["probability"].tolist() == pytest.approx([0.5, 0.5, 0, 1])
