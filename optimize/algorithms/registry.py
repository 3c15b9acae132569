"""The algorithms by name."""

from optimize.algorithms.adaptive.algorithm import Adaptive
from optimize.algorithms.generational.directed import BMDA, BOA, COMIT, EBNA, ECGA, HBOA, LFDA, MIMIC, PADA, PADA2
from optimize.algorithms.generational.genetic import SGA
from optimize.algorithms.generational.markov import FDA, MKEDA, MNEDA, MNFDA, MTFDA, UMDA, TreeFDA
from optimize.algorithms.generational.unitation import CFDA, CUMDA
from optimize.algorithms.generational.univariate import CGA, PBIL
from optimize.core.candidate_source import BaseAlgorithm

ALGORITHMS: dict[str, type[BaseAlgorithm]] = {
    "auto": Adaptive,
    "umda": UMDA,
    "tree-fda": TreeFDA,
    "fda": FDA,
    "mt-fda": MTFDA,
    "mn-fda": MNFDA,
    "mn-eda": MNEDA,
    "mk-eda": MKEDA,
    "sga": SGA,
    "pbil": PBIL,
    "cga": CGA,
    "mimic": MIMIC,
    "comit": COMIT,
    "bmda": BMDA,
    "ecga": ECGA,
    "pada": PADA,
    "pada2": PADA2,
    "ebna": EBNA,
    "lfda": LFDA,
    "boa": BOA,
    "hboa": HBOA,
    "cumda": CUMDA,
    "cfda": CFDA,
}
