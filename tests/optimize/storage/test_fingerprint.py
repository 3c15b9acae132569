import subprocess
import sys

import networkx as nx
import numpy as np

import graphmodels as gm
import optimize
from optimize.problems import Deceptive, OneMax
from optimize.storage.fingerprint import Fingerprinter

FINGERPRINT_SCRIPT = """
import dataclasses, enum, logging, pathlib, threading, typing
import numpy as np, pandas as pd
from optimize.storage.fingerprint import Fingerprinter

class Mode(enum.Enum):
    FAST = 1

class Point(typing.NamedTuple):
    x: int

@dataclasses.dataclass
class Simulation:
    steps: int
    tags: set = dataclasses.field(default_factory=lambda: {"a", "b", "c"})

def run_simulation(x: np.ndarray) -> float:
    return Simulation(Mode.FAST.value).steps + Point(1).x

values = [run_simulation, Simulation(2), pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), logging.getLogger("user")]
values += [pathlib.Path("data"), threading.Lock(), open("log", "a"), np.random.default_rng()]
print(*map(Fingerprinter(include_random_state=False).compute_fingerprint, values))
"""


def test_fingerprints_of_common_objects_are_equal_in_every_process():
    first, second = (subprocess.check_output([sys.executable, "-c", FINGERPRINT_SCRIPT]).split() for _ in range(2))
    assert first == second


def compute_fingerprint(value):
    return Fingerprinter().compute_fingerprint(value)


def create_subclass_instance(sign):
    class SignedOneMax(OneMax):
        def _values(self, codes):
            return sign * codes.sum(axis=1)

    return SignedOneMax(8)


def test_different_code_or_data_has_a_different_fingerprint():
    values = [
        optimize.UMDA(selection=lambda fitness, rng: np.argsort(fitness)),
        optimize.UMDA(selection=lambda fitness, rng: np.argsort(-fitness)),
        optimize.Task(lambda x: sum(code for code in x), 9),
        optimize.Task(lambda x: sum(100 * code for code in x), 9),
        optimize.Task(np.sum, 9),
        optimize.Task(np.prod, 9),
        create_subclass_instance(1),
        create_subclass_instance(-1),
        OneMax(8),
        Deceptive(8),
        Deceptive(8).shuffled(0),
        optimize.EDA(gm.ChowLiuTree(prior=1)),
        optimize.EDA(gm.ChowLiuTree(prior=2)),
    ]
    fingerprints = list(map(compute_fingerprint, values))
    assert len(set(fingerprints)) == len(values)
    assert list(map(compute_fingerprint, values)) == fingerprints  # none is the unique token of an opaque object


def test_equal_classes_have_equal_fingerprints():
    assert compute_fingerprint(create_subclass_instance(1)) == compute_fingerprint(create_subclass_instance(1))


def test_run_does_not_change_the_fingerprint_of_its_algorithm():
    algorithm = optimize.FDA(graph=nx.path_graph(8))
    expected = compute_fingerprint(algorithm)
    optimize.maximize(OneMax(8), algorithm=algorithm, max_generations=2)
    assert compute_fingerprint(algorithm) == expected
