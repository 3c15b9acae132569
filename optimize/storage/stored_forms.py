"""The names under which this project's classes and their attributes are fingerprinted.

Experiment checkpoints are keyed by fingerprints, so these names are part of that file format. They are those of format
1, and stay the same when a class moves or an attribute is renamed.
"""

import inspect
from operator import attrgetter
from typing import Any

_CLASSES_BY_STORED_MODULE = {
    "cython_ext.clauses": "Formula",
    "cython_ext.scopes": "Layout Scopes",
    "graphmodels.estimators.auto": "AutoDensity",
    "graphmodels.estimators.base": "DensityEstimator",
    "graphmodels.estimators.chow_liu": "ChowLiuTree",
    "graphmodels.estimators.clique_factorisations": "JunctionTree OrderedCliqueGraph",
    "graphmodels.estimators.directed": "BayesianNetwork Chain MarginalProduct Polytree",
    "graphmodels.estimators.independent": "Independent",
    "graphmodels.estimators.kikuchi": "KikuchiApproximation",
    "graphmodels.estimators.mixtures": "MixtureOfKikuchi MixtureOfTrees",
    "graphmodels.factors": "Factors",
    "graphmodels.network": "MarkovNetwork",
    "optimize.adaptive.algorithm": "Adaptive",
    "optimize.algorithms.base": "Algorithm",
    "optimize.algorithms.eda": "EDA",
    "optimize.algorithms.genetic": "SGA",
    "optimize.algorithms.literature": "BMDA BOA COMIT EBNA ECGA HBOA LFDA MIMIC PADA PADA2",
    "optimize.algorithms.thesis": "FDA MKEDA MNEDA MNFDA MTFDA TreeFDA UMDA",
    "optimize.algorithms.unitation": "CFDA CUMDA",
    "optimize.algorithms.univariate": "CGA PBIL",
    "optimize.experiments.tasks": "Task",
    "optimize.greybox.local_search": "LocalSearch",
    "optimize.greybox.solver": "GreyBox",
    "optimize.hill_climbing": "HillClimbing",
    "optimize.problems.additive": "Additive",
    "optimize.problems.base": "Problem Shuffled",
    "optimize.problems.clauses": "Clauses",
    "optimize.problems.functions": (
        "BigJump Cuban5 Deceptive F3Deceptive HIFF IsoPeak IsoTorus NF3Deceptive OneMax Symmetric"
    ),
    "optimize.problems.ising": "Ising",
    "optimize.problems.sat": "SAT SATLocalSearch",
    "optimize.replacement": "KeepBest ReplaceWorst RestrictedTournament",
    "optimize.selection": "Boltzmann BoltzmannSDS Proportional Tournament Truncation",
    "optimize.space": "Space",
}
_STORED_MODULES = {name: module for module, names in _CLASSES_BY_STORED_MODULE.items() for name in names.split()}

_COMMON = "states prior random_state"
_CONSTRAINED = f"required_edges forbidden_edges {_COMMON}"
_TESTS = "confidence max_degree rows_per_context test order narrow"
_MIXING = f"max_overfit shared_structure smoothing rescale adaptive_prior choice_variable {_CONSTRAINED}"
# The leading attributes of an instance, in order, each as "name" or as "stored_name=path.to.attribute".
_STORED_ATTRIBUTES = {
    "AutoDensity": f"effort {_CONSTRAINED}",
    "BayesianNetwork": f"metric penalty search max_parents local_structure warm_start narrow {_CONSTRAINED}",
    "Chain": _COMMON,
    "ChowLiuTree": f"confidence test {_CONSTRAINED}",
    "Independent": _COMMON,
    "JunctionTree": f"graph {_TESTS} {_CONSTRAINED} chordal",
    "KikuchiApproximation": f"graph {_TESTS} {_CONSTRAINED}",
    "MarginalProduct": f"penalty {_COMMON}",
    "MixtureOfKikuchi": f"n_components max_iter tol {_TESTS} start_from normalize {_MIXING}",
    "MixtureOfTrees": f"n_components max_iter tol confidence start_from {_MIXING}",
    "OrderedCliqueGraph": f"graph {_TESTS} {_CONSTRAINED}",
    "Polytree": f"method confidence max_parents {_CONSTRAINED}",
    "Problem": "_space=space n",
    "_UnitationProblem": "_space=space n _by_ones=_values_by_unitation",
    "Additive": (
        "_space=space n direction _layout=_term_sum.layout _cells=_term_sum.cells _clauses=_term_sum.clauses "
        "_constant=_term_sum.constant _scale=_term_sum.scale _forbidden=_term_sum.is_forbidden "
        "_has_constraints=_term_sum.has_constraints _span=_term_sum.value_range"
    ),
    "Clauses": "formula is_hard whole=integer_weights weights exceed_floats=exceeds_float_precision",
    "Space": "cards names dtype size",
}
PROJECT_PACKAGES = ("optimize", "graphmodels", "cython_ext")


def _is_project_class(cls: type) -> bool:
    return str(cls.__module__).partition(".")[0] in PROJECT_PACKAGES


def get_stored_module(cls: type) -> str:
    """Return the name of the module under which a library's class is fingerprinted."""
    return _STORED_MODULES.get(cls.__qualname__, cls.__module__) if _is_project_class(cls) else cls.__module__


def get_stored_state(instance: object, state: Any) -> Any:
    """Return the pickled `state` of an instance under its stored names.

    A parameter that was added after format 1 is left out while it has its default value.
    """
    project_classes = filter(_is_project_class, type(instance).__mro__)
    cls = next((cls for cls in project_classes if cls.__qualname__ in _STORED_ATTRIBUTES), None)
    if cls is None or not isinstance(state, dict):
        return state
    stored_state = {}
    remaining_state = dict(state)
    for entry in _STORED_ATTRIBUTES[cls.__qualname__].split():
        stored_name, _, path = entry.partition("=")
        stored_state[stored_name] = attrgetter(path or stored_name)(instance)
        remaining_state.pop((path or stored_name).partition(".")[0], None)
    for name, parameter in inspect.signature(cls).parameters.items():
        value = remaining_state.get(name)
        if type(value) is type(parameter.default) and value == parameter.default:
            remaining_state.pop(name, None)
    return stored_state | remaining_state
