"""The time of all exact marginals, compared with pyAgrum and pgmpy; and of Gibbs updates, with dwave-samplers.

Each library starts from the same NumPy tables, so building its network is part of its time.
"""

import multiprocessing
import resource
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np
import pyagrum
from common import generate_ising_grid, load_uai, measure_min_seconds, parser, print_header, print_row
from dwave.samplers import SimulatedAnnealingSampler

import graphmodels as gm

with warnings.catch_warnings(action="ignore"):  # pgmpy warns about its own deprecated modules
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteMarkovNetwork

# A library that exceeds either limit on a model is reported as giving no answer.
TIMEOUT_SECONDS = 20
MEMORY_LIMIT_BYTES = 12 * 2**30
# The side of the grid, the number of chains, and the number of sweeps.
GIBBS_CASES = [(32, 1, 5000), (32, 10, 1000), (32, 100, 1000), (32, 1000, 100), (128, 128, 100)]


def list_cardinalities(factors):
    cards = {variable: card for scope, table in factors for variable, card in zip(scope, table.shape, strict=True)}
    return [cards[variable] for variable in range(len(cards))]


def infer_with_graphmodels(factors, evidence):
    return gm.MarkovNetwork(factors).marginals(evidence)


def infer_with_pyagrum(factors, evidence):
    model = pyagrum.MarkovRandomField()
    cards = list_cardinalities(factors)
    for variable, card in enumerate(cards):
        model.add(pyagrum.RangeVariable(str(variable), "", 0, card - 1))
    for scope, table in factors:
        model.addFactor([str(variable) for variable in reversed(scope)]).fillWith(table.ravel().tolist())
    inference = pyagrum.ShaferShenoyMRFInference(model)
    inference.setEvidence({str(variable): state for variable, state in evidence.items()})
    inference.makeInference()
    return {variable: inference.posterior(variable).toarray() for variable in range(len(cards))}


def infer_with_pgmpy(factors, evidence):
    model = DiscreteMarkovNetwork()
    model.add_nodes_from(range(len(list_cardinalities(factors))))
    model.add_edges_from((u, v) for scope, _ in factors for u in scope for v in scope if u < v)
    model.add_factors(*(DiscreteFactor(list(scope), table.shape, table) for scope, table in factors))
    inference = VariableElimination(model)
    marginals = {}
    for variable in model:
        if variable not in evidence:
            values = inference.query([variable], evidence, show_progress=False).values
            marginals[variable] = values / values.sum()
    return marginals


def measure_with_memory_limit(infer, factors, evidence):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    results = []
    seconds = measure_min_seconds(lambda: results.append(infer(factors, evidence)), 1, min_repeats=1)
    return seconds, dict(results[-1])


def measure_in_subprocess(infer, factors, evidence):
    """Return the seconds and the marginals, or (None, None) after a timeout or an error."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(measure_with_memory_limit, (infer, factors, evidence)).get(TIMEOUT_SECONDS)
        except Exception:  # pyAgrum reports a lack of memory as a bare Exception
            return None, None


def compare_exact_marginals(models):
    """Print each peer's time as a multiple of ours, for each (name, factors, evidence) of `models`."""
    ratios_by_peer = {infer_with_pyagrum: [], infer_with_pgmpy: []}
    print_header("model", "ours, ms", "pyAgrum", "pgmpy")
    for name, factors, evidence in models:
        seconds, marginals = measure_in_subprocess(infer_with_graphmodels, factors, evidence)
        cells = []
        for infer, ratios in ratios_by_peer.items():
            peer_seconds, peer_marginals = measure_in_subprocess(infer, factors, evidence)
            if peer_marginals is None:
                cells.append("no answer")
            elif all(
                np.allclose(values, marginals[variable], atol=1e-6) for variable, values in peer_marginals.items()
            ):
                ratios.append(peer_seconds / seconds)
                cells.append(f"{ratios[-1]:,.1f}x")
            else:
                cells.append("wrong answer")
        print_row(name, f"{1000 * seconds:.1f}", *cells)
    means = [f"{geometric_mean(ratios):,.1f}x" if ratios else "" for ratios in ratios_by_peer.values()]
    print_row("geometric mean", "", *means)


def compare_gibbs_updates():
    print_header("grid", "chains", "sweeps", "ours, million updates a second", "dwave-samplers", "ratio")
    for side, chain_count, sweep_count in GIBBS_CASES:
        factors = generate_ising_grid(side, np.random.default_rng(0))
        fields = {scope[0]: -np.log(table[1]) for scope, table in factors if len(scope) == 1}
        couplings = {scope: -np.log(table[0, 0]) for scope, table in factors if len(scope) == 2}
        network = gm.MarkovNetwork(factors)
        sample = partial(network.sample, chain_count, method="gibbs", sweeps=sweep_count, random_state=0)
        peer_settings = {"num_reads": chain_count, "num_sweeps": sweep_count, "beta_range": (1, 1)}
        peer_sample = partial(SimulatedAnnealingSampler().sample_ising, fields, couplings, **peer_settings)
        million_updates = side * side * chain_count * sweep_count / 1e6
        rate = million_updates / measure_min_seconds(sample, 0.3, min_repeats=2)
        peer_rate = million_updates / measure_min_seconds(peer_sample, 0.3, min_repeats=2)
        print_row(
            f"{side} × {side}", chain_count, sweep_count, f"{rate:,.0f}", f"{peer_rate:.0f}", f"{rate / peer_rate:.1f}x"
        )


def generate_grid_models():
    for side in range(7, 15):
        yield f"{side} × {side} grid", generate_ising_grid(side, np.random.default_rng(side)), {}


def load_uai_models(shared_directory, pattern):
    for path in sorted((shared_directory / "data/uai").glob(f"{pattern}.uai")):
        network, evidence, _ = load_uai(path)
        # This conversion merges the factors over one scope, of which pyAgrum accepts only one.
        factors = [(tuple(factor.variables), factor.values) for factor in network.to_pgmpy("factors")]
        yield path.stem, factors, evidence


def main():
    argument_parser = parser(__doc__)
    argument_parser.add_argument("--only", choices=["grids", "uai", "gibbs"])
    argument_parser.add_argument("--files", default="*", help="a pattern for the names of the UAI files")
    arguments = argument_parser.parse_args()
    warnings.simplefilter("ignore")
    infer_with_graphmodels(generate_ising_grid(14, np.random.default_rng(0)), {})  # so that no lazy import is timed
    if arguments.only in (None, "grids"):
        compare_exact_marginals(generate_grid_models())
    if arguments.only in (None, "uai"):
        compare_exact_marginals(load_uai_models(arguments.shared, arguments.files))
    if arguments.only in (None, "gibbs"):
        compare_gibbs_updates()


if __name__ == "__main__":
    main()
