"""The values of `--method` for each task, and the estimator class name for each value of `--model`."""

METHODS = {"mar": ("exact", "kikuchi", "bethe", "gibbs"), "pr": ("exact", "kikuchi", "bethe", "ais"), "map": ("exact",)}
MODELS = {
    "auto": "AutoDensity",
    "independent": "Independent",
    "tree": "ChowLiuTree",
    "junction-tree": "JunctionTree",
    "clique-graph": "OrderedCliqueGraph",
    "kikuchi": "KikuchiApproximation",
    "chain": "Chain",
    "marginal-product": "MarginalProduct",
    "polytree": "Polytree",
    "bayesian-network": "BayesianNetwork",
    "mixture-of-trees": "MixtureOfTrees",
    "mixture-of-kikuchi": "MixtureOfKikuchi",
}
