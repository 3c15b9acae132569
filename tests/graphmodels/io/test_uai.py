"""UAI files, and the command `graphmodels infer`."""

import json

import numpy as np
import pytest

import graphmodels as gm
from graphmodels.cli.main import main
from tests import reference

MODEL = "MARKOV\n3\n2 3 2\n2\n2 1 0\n1 2\n\n6\n1 2\n3 4\n0 2.5e+01\n\n2\n1 3\n"


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="model.uai"):
        (tmp_path / name).write_bytes(text.encode())
        return str(tmp_path / name)

    return write_text


@pytest.mark.parametrize(
    "text",
    [
        MODEL,
        " ".join(MODEL.split()),
        "\ufeff" + MODEL.replace("\n", "\r\n"),
        "# mine\n" + MODEL.replace("MARKOV", "bayes # kind"),
    ],
)
def test_last_variable_runs_fastest(write_file, text):
    network = gm.read_uai(write_file(text))
    assert network.log_partition() == pytest.approx(np.log(35 * 4))
    np.testing.assert_allclose(network.marginals()[1], np.array([3, 7, 25]) / 35)
    np.testing.assert_allclose(network.marginals()[0], np.array([4, 31]) / 35)


@pytest.mark.parametrize("seed", range(10))
def test_models_evidence_and_results_round_trip(tmp_path, seed):
    rng = np.random.default_rng(seed)
    path = tmp_path / "file"
    factors, cards = reference.random_factors(rng, zeros=0.2)
    table = reference.joint(factors, cards)
    gm.write_uai(gm.MarkovNetwork(factors), path)
    network = gm.read_uai(path)
    np.testing.assert_allclose(reference.joint(network.factors, cards), table, rtol=1e-13)
    evidence = reference.possible_evidence(rng, table)
    gm.write_uai_evidence(evidence, path)
    assert gm.read_uai_evidence(path) == evidence
    gm.write_uai_result(network.log_partition(), path)
    assert float(path.read_text().split()[1]) == pytest.approx(np.log10(table.sum()))
    assert gm.read_uai_result(path) == pytest.approx(np.log(table.sum()))
    gm.write_uai_result(network.marginals(), path)
    np.testing.assert_allclose(gm.read_uai_result(path)[0], reference.marginal(table, [0]), atol=1e-11)
    gm.write_uai_result(network.most_probable(), path)
    assert table[tuple(gm.read_uai_result(path))] == pytest.approx(table.max())


def test_labeled_evidence_is_written_as_indices(tmp_path):
    network = gm.MarkovNetwork([(("a", "b"), np.ones((2, 3)))], {"a": ["n", "y"], "b": ["x", "y", "z"]})
    gm.write_uai_evidence({"b": "z"}, tmp_path / "e", network)
    assert (tmp_path / "e").read_text() == "1 1 2\n"


@pytest.mark.parametrize(
    ("text", "evidence"),
    [("0", {}), ("1\n0", {}), ("1 1 0", {1: 0}), ("1\n1 1 0", {1: 0}), ("2\n0 1\n2 0\n", {0: 1, 2: 0})],
)
def test_evidence_is_read_with_or_without_a_sample_count(write_file, text, evidence):
    assert gm.read_uai_evidence(write_file(text)) == evidence


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "is empty"),
        ("2 0 1", "need 4 numbers"),
        ("2\n1 0 1\n1 0 0", "one sample"),
        ("2 0 1 0 0", "two different states"),
        ("1 a 0", "found 'a'"),
        ("1 0 1 1", "one sample"),
    ],
)
def test_invalid_evidence_file_is_rejected(write_file, text, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        gm.read_uai_evidence(write_file(text))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "line 1: the file ends where MARKOV or BAYES"),
        (MODEL.replace("MARKOV", "p cnf"), "line 1: expected MARKOV or BAYES"),
        (MODEL.replace("2 1 0", "2 1 7"), "line 5: a variable of factor 0 must be between 0 and 2, not 7"),
        (MODEL.replace("2 1 0", "2 1 1"), "line 5: factor 0 repeats"),
        (MODEL.replace("\n6\n", "\n5\n"), "line 8: table 0 declares 5 entries, but its variables need 6"),
        (MODEL.replace("3 4", "3 -4"), "line 10: table 0 has a negative entry, -4"),
        (MODEL.replace("3 4", "3 nan"), "line 10: expected an entry of table 0, a finite number, but found 'nan'"),
        (MODEL.replace("3 4", "3 4,5"), "line 10: .* found '4,5'"),
        (MODEL[:-3], "line 14: the file ends after 1 of the 2 entries of table 1"),
        (MODEL + "7", "line 15: expected the end of the file"),
        ("MARKOV 99999999999 2 2", "the file ends where the number of states of variable 2"),
        ("MARKOV 3 60000 60000 60000 1 3 0 1 2 216000000000000 1", "after 1 of the 216,000,000,000,000 entries"),
    ],
)
def test_invalid_model_file_is_rejected_with_its_line(write_file, text, expected_message):
    with pytest.raises(ValueError, match=f"model.uai, .*{expected_message}"):
        gm.read_uai(write_file(text))


def test_every_truncation_is_detected(write_file):
    tokens = MODEL.split()
    for length in range(len(tokens)):
        with pytest.raises(ValueError, match="file ends"):
            gm.read_uai(write_file(" ".join(tokens[:length])))


@pytest.mark.parametrize("method", ["exact", "kikuchi", "bethe", "gibbs"])
def test_infer_prints_marginals(write_file, capsys, method):
    assert (
        main(["infer", write_file(MODEL), "--evidence", write_file("1 0 0", "e"), "--method", method, "--seed", "0"])
        == 0
    )
    actual = gm.read_uai_result(write_file(capsys.readouterr().out, "out"))
    np.testing.assert_allclose(np.concatenate(list(actual.values())), [1, 0, 0.25, 0.75, 0, 0.25, 0.75], atol=0.01)


def test_infer_prints_log_z_and_the_most_probable_state(write_file, capsys):
    main(["infer", write_file(MODEL), "--task", "pr", "--evidence", "0=0,2=1"])
    assert float(capsys.readouterr().out.removeprefix("PR")) == pytest.approx(np.log10(12))
    main(["infer", write_file(MODEL), "--task", "map"])
    assert capsys.readouterr().out == "MAP\n3 1 2 1\n"
    main(["infer", write_file(MODEL), "--task", "pr", "--method", "ais", "--seed", "0", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["log10_z"] == pytest.approx(np.log10(140), abs=4 * result["log10_stderr"])


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--evidence", "0=0", "1=2"], "model.uai: the evidence has probability zero"),
        (["--evidence", "9=0"], "unknown variable 9"),
        (["--evidence", "a=b"], "VARIABLE=STATE"),
        (["--evidence", "absent.evid"], "absent.evid: No such file"),
        (["--task", "map", "--method", "gibbs"], "--method for --task map"),
    ],
)
def test_infer_reports_invalid_input_in_one_line(write_file, capsys, options, expected_message):
    assert main(["infer", write_file(MODEL), *options]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert expected_message in err


def save_pgmpy_network(path, cards, parents, tables, round_values=None):
    """Save a network whose tables have the child's axis first. `cards` must be sorted, or pgmpy renumbers."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.readwrite import UAIWriter

    network = DiscreteBayesianNetwork()
    network.add_nodes_from(map(str, range(len(cards))))
    for child, (scope, table) in enumerate(zip(parents, tables, strict=True)):
        network.add_edges_from((str(parent), str(child)) for parent in scope)
        values = np.reshape(table, (cards[child], -1))
        network.add_cpds(TabularCPD(str(child), cards[child], values, list(map(str, scope)), [cards[p] for p in scope]))
    UAIWriter(network, round_values).write(path)


@pytest.mark.parametrize("round_values", [None, 3])
@pytest.mark.parametrize("cards", [[2, 2, 2, 2], [2, 3, 3, 4], [1, 2, 3, 5]])
def test_bayes_file_from_pgmpy_gives_the_joint_distribution(tmp_path, cards, round_values):
    rng = np.random.default_rng(0)
    parents = [[], [0], [1, 0], [0, 2, 1]]
    tables = [
        np.moveaxis(rng.dirichlet(np.ones(card), [cards[parent] for parent in scope]), -1, 0)
        for card, scope in zip(cards, parents, strict=True)
    ]
    save_pgmpy_network(tmp_path / "model.uai", cards, parents, tables, round_values)
    actual = reference.joint(gm.read_uai(tmp_path / "model.uai").factors, cards)
    np.testing.assert_allclose(actual, np.einsum("a,ba,cba,dacb->abcd", *tables), atol=2e-3 if round_values else 1e-12)


def test_doubly_stochastic_tables_are_ambiguous_only_in_the_layout_of_pgmpy(tmp_path):
    path = tmp_path / "model.uai"
    table = np.array([[0.7, 0.2, 0.1], [0.1, 0.7, 0.2], [0.2, 0.1, 0.7]])
    save_pgmpy_network(path, [3, 3], [[], [0]], [[1, 0, 0], table])
    with pytest.raises(ValueError, match="pgmpy"):
        gm.read_uai(path)
    path.write_text(path.read_text().replace("\n9\n", "\n\n9\n") + "\n")
    np.testing.assert_allclose(gm.read_uai(path).marginals()[1], table[0])
    save_pgmpy_network(path, [2, 2], [[], [0]], [[1, 0], [[0.9, 0.1], [0.1, 0.9]]])
    np.testing.assert_allclose(gm.read_uai(path).marginals()[1], [0.9, 0.1])


@pytest.mark.parametrize(("table", "expected"), [("0.9 0.1 0.4 0.6", 0.55), ("0.9 0 0.4 0.2", 0.55 / 0.69)])
def test_standard_bayes_file_is_not_transposed(write_file, table, expected):
    network = gm.read_uai(write_file(f"BAYES\n2\n2 2\n2\n1 0\n2 0 1\n\n2\n0.3 0.7\n4\n{table}"))
    assert network.marginals()[1][0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "factors",
    [
        [((0, 1), [[1e22, 2], [3e-300, 2e-5]])],
        [((0,), [1, 3]), ((1,), [1, 2, 5]), ((2,), [2, 1])],
        [((0,), [1, 3]), ((1, 2), [[1, 2], [3, 4]])],
        [((0, 1), [[1, 2], [3, 4]]), ((0, 1), [[1, 2], [3, 4]]), ((1, 0), [[1, 5], [2, 4]])],
        [((), 2.5), ((0,), [0.25]), ((1, 2), [[1, 2], [0, 4]])],
        [((0,), [0.25]), ((1,), [1, 2])],
        [((0,), [1, 3]), ((0,), [2, 5])],
    ],
)
def test_pgmpy_reads_what_write_uai_writes(tmp_path, factors):
    from pgmpy.readwrite import UAIReader

    network = gm.MarkovNetwork(factors)
    cards = list(map(len, network.states.values()))
    gm.write_uai(network, tmp_path / "model.uai")
    model = UAIReader(tmp_path / "model.uai").get_model()
    tables = model.cpds if len(cards) == 1 else model.factors
    pgmpy_factors = [([int(name.removeprefix("var_")) for name in table.variables], table.values) for table in tables]
    assert len(model.nodes) == len(cards)
    expected = reference.joint(network.factors, cards)
    np.testing.assert_allclose(reference.joint(pgmpy_factors, cards), expected, rtol=1e-12)
    np.testing.assert_allclose(
        reference.joint(gm.read_uai(tmp_path / "model.uai").factors, cards), expected, rtol=1e-12
    )
