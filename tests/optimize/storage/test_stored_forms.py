import shutil
from pathlib import Path

import networkx as nx
import numpy as np

import graphmodels as gm
import optimize
from optimize import problems
from optimize.storage.fingerprint import Fingerprinter

SAMPLE_PATH = Path(__file__).parent / "samples" / "runs-v1.jsonl"


def list_experiments():
    formula = problems.SAT(4, [[1, 2], [-1, 3], [4]])
    estimators = [gm.Independent, gm.ChowLiuTree, gm.Chain, gm.Polytree, gm.BayesianNetwork, gm.MarginalProduct]
    estimators += [gm.JunctionTree, gm.OrderedCliqueGraph, gm.KikuchiApproximation, gm.AutoDensity]
    estimators += [gm.MixtureOfTrees, gm.MixtureOfKikuchi]
    algorithms = [
        *optimize.ALGORITHMS,
        *(optimize.EDA(estimator()) for estimator in estimators),
        optimize.UMDA(selection=optimize.Tournament(3), replacement=optimize.KeepBest()),
        optimize.SGA(selection=optimize.Boltzmann(), replacement=optimize.RestrictedTournament()),
        optimize.PBIL(selection=optimize.Proportional(), replacement=optimize.ReplaceWorst()),
        optimize.MNEDA(selection=optimize.BoltzmannSDS(), local_search=optimize.HillClimbing()),
        optimize.UMDA(local_search=optimize.SATLocalSearch(formula)),
        optimize.UMDA(local_search=optimize.LocalSearch(formula)),
        optimize.FDA(graph=nx.path_graph(4)),
    ]
    tasks = [
        *(problem(8) for problem in (problems.OneMax, problems.BigJump, problems.Symmetric, problems.HIFF)),
        *(problem(9) for problem in (problems.F3Deceptive, problems.IsoPeak, problems.IsoTorus)),
        problems.Deceptive(8).shuffled(0),
        problems.NF3Deceptive(7),
        problems.Cuban5(5),
        problems.Ising.spin_glass(4, 0).solved(),
        optimize.Additive.from_qubo(np.eye(4)),
        optimize.Additive([2, 2, 3], [([0, 2], np.ones((2, 3)))], clauses=[([1], 3), ([2], np.inf)]),
        optimize.Task(sum, [3] * 4, target=8),
    ]
    return [(algorithm, formula) for algorithm in algorithms] + [("umda", task) for task in tasks]


def test_experiment_reuses_every_run_of_a_format_1_checkpoint(tmp_path):
    path = shutil.copy(SAMPLE_PATH, tmp_path / "runs.jsonl")
    for algorithm, problem in list_experiments():
        optimize.trials(algorithm, problem, 1, max_generations=1, workers=1, checkpoint=path)
        assert path.read_bytes() == SAMPLE_PATH.read_bytes(), f"{algorithm} on {problem} was run again"


def test_markov_network_keeps_its_format_1_fingerprint():
    network = gm.MarkovNetwork([((0, 1), np.ones((2, 2)))])
    assert Fingerprinter().compute_fingerprint(network) == "7bf89545cd3f9367f15cee2daaece083"
