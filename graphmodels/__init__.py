"""Undirected graphical models for binary and categorical data: estimation, inference and sampling."""

lazy from . import checks, figures
lazy from .command import run_command
lazy from .config import config_context, get_config, set_config
lazy from .estimators.auto import AutoDensity
lazy from .estimators.base import DensityEstimator
lazy from .estimators.chow_liu import ChowLiuTree
lazy from .estimators.clique_factorisations import JunctionTree, OrderedCliqueGraph
lazy from .estimators.directed import BayesianNetwork, Chain, MarginalProduct, Polytree
lazy from .estimators.independent import Independent
lazy from .estimators.kikuchi import KikuchiApproximation
lazy from .estimators.mixtures import MixtureOfKikuchi, MixtureOfTrees
lazy from .factors import Factors
lazy from .formats.model_file import load
lazy from .formats.table_files import write_table
lazy from .formats.text import PathLike, TextFile
lazy from .formats.uai import (
    read_uai,
    read_uai_evidence,
    read_uai_result,
    write_uai,
    write_uai_evidence,
    write_uai_result,
)
lazy from .inference.methods import AIS, Gibbs, Kikuchi
lazy from .inference.modes import conditional_mode, exact_mode
lazy from .inference.results import ConvergenceError, Estimate, Marginals, ZeroProbabilityError
lazy from .network import MarkovNetwork
lazy from .plotting import plot_edges
lazy from .structure.clique_graph import CliqueOrdering, CliqueTree
lazy from .structure.entropy import mutual_information
lazy from .structure.graph import GraphLike, numbered_edges
lazy from .structure.independence import independence_graph
lazy from .structure.region_graph import RegionGraph
lazy from .validation import Comparison, compare_with_pgmpy

__all__ = [
    "AIS",
    "AutoDensity",
    "BayesianNetwork",
    "Chain",
    "ChowLiuTree",
    "CliqueOrdering",
    "CliqueTree",
    "Comparison",
    "ConvergenceError",
    "DensityEstimator",
    "Estimate",
    "Factors",
    "Gibbs",
    "GraphLike",
    "Independent",
    "JunctionTree",
    "Kikuchi",
    "KikuchiApproximation",
    "MarginalProduct",
    "Marginals",
    "MarkovNetwork",
    "MixtureOfKikuchi",
    "MixtureOfTrees",
    "OrderedCliqueGraph",
    "PathLike",
    "Polytree",
    "RegionGraph",
    "TextFile",
    "ZeroProbabilityError",
    "checks",
    "compare_with_pgmpy",
    "conditional_mode",
    "config_context",
    "exact_mode",
    "figures",
    "get_config",
    "independence_graph",
    "load",
    "mutual_information",
    "numbered_edges",
    "plot_edges",
    "read_uai",
    "read_uai_evidence",
    "read_uai_result",
    "run_command",
    "set_config",
    "write_table",
    "write_uai",
    "write_uai_evidence",
    "write_uai_result",
]
