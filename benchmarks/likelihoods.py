"""The mean test log-likelihood of every estimator on the density datasets, compared with the published figures."""

from functools import partial

import pandas as pd
from common import list_density_datasets, load_density_dataset, parser, time_call

import graphmodels as gm

ESTIMATORS = {
    "independent": gm.Independent,
    "tree": gm.ChowLiuTree,
    "junction": gm.JunctionTree,
    "cliques": gm.OrderedCliqueGraph,
    "kikuchi": gm.KikuchiApproximation,
    "chain": gm.Chain,
    "groups": gm.MarginalProduct,
    "polytree": gm.Polytree,
    "bayesian": gm.BayesianNetwork,
    "trees": partial(gm.MixtureOfTrees, "auto"),
    "kikuchis": partial(gm.MixtureOfKikuchi, max_iter=10),
    "auto": gm.AutoDensity,
}
PUBLISHED_BASELINES = ["mixture_of_trees", "id_spn", "best", "best_neural"]


def score_estimators(shared_directory, dataset, estimator_names):
    """Return each estimator's score on the test split. Only AutoDensity uses the validation split."""
    train = load_density_dataset(shared_directory, dataset, "train")
    validation = load_density_dataset(shared_directory, dataset, "valid")
    test = load_density_dataset(shared_directory, dataset, "test")
    scores = {}
    for name in estimator_names:
        fit_options = {"validation": validation} if name == "auto" else {}
        model, seconds = time_call(ESTIMATORS[name](random_state=0).fit, train, **fit_options)
        scores[name] = model.score(test)
        print(f"{dataset} {name} {scores[name]:.3f} in {seconds:.0f} s", flush=True)
    return scores


def main():
    argument_parser = parser(__doc__)
    argument_parser.add_argument("--sets", nargs="+")
    argument_parser.add_argument("--models", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    argument_parser.add_argument("--threads", type=int)
    arguments = argument_parser.parse_args()
    gm.set_config(threads=arguments.threads)
    published = pd.read_csv(arguments.shared / "yardsticks/published_likelihoods.csv", index_col="dataset")
    datasets = arguments.sets or list_density_datasets(arguments.shared)
    scores = {dataset: score_estimators(arguments.shared, dataset, arguments.models) for dataset in datasets}
    table = pd.DataFrame(scores).T.join(published[PUBLISHED_BASELINES])
    print(table.round(2).to_string())
    for name in arguments.models:
        print(name, "beats", {baseline: int((table[name] > table[baseline]).sum()) for baseline in PUBLISHED_BASELINES})


if __name__ == "__main__":
    main()
