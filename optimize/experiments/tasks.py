"""The inputs of an experiment: objectives with their targets, and names for algorithms and problems."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from graphmodels.utils.checks import check_choice
from graphmodels.utils.docstrings import inherit_docstring
from optimize.algorithms.lookup import select_algorithm
from optimize.core.candidate_source import BaseAlgorithm
from optimize.core.problem import Problem, Shuffled
from optimize.core.space import Space, SpaceLike, make_space
from optimize.core.values import SIGNS
from optimize.optimizer.settings import RunSettings
from optimize.problems import SAT
from optimize.run import maximize


@inherit_docstring(maximize, RunSettings)
@dataclass(frozen=True)
class Task:
    """Any objective as a problem of an experiment.

    Parameters
    ----------
    target : float or None
        A run succeeds, and stops, when it reaches this value or a better one. With None, success is not reported.
    """

    f: Callable[[Any], Any]
    space: SpaceLike | None = None
    direction: str = "maximize"
    target: float | None = None
    vectorized: bool = False

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, SIGNS)


type Algorithms = BaseAlgorithm | str | Iterable[BaseAlgorithm | str] | Mapping[Any, BaseAlgorithm | str]
type Problems = Problem | Task | Iterable[Problem | Task] | Mapping[Any, Any]


def convert_to_task(problem: Any) -> Task:
    """Return a `Task` as it is, and a `Problem` with its optimum, or all the clauses of a formula, as the target."""
    if isinstance(problem, Task):
        return problem
    if not isinstance(problem, Problem):
        raise TypeError(f"a problem must be a Problem, or a function in Task(f, space, ...), not {problem!r}")
    original = _unwrap_shuffled(problem)
    target = original.n_clauses if isinstance(original, SAT) and problem.optimum is None else problem.optimum
    return Task(problem, None, problem.direction, target)


def resolve_task_space(task: Task) -> Space:
    """Return the space that the task is searched on."""
    if task.space is not None:
        return make_space(task.space)
    if isinstance(task.f, Problem):
        return task.f.space
    raise TypeError("a Task needs a space: a number of bits, a list of cardinalities or a dict of choices")


def label_algorithms(algorithms: Algorithms) -> dict[Any, BaseAlgorithm]:
    """Return an instance for each label of the result's column "algorithm"."""
    labeled = _label_items(algorithms, _get_algorithm_label, "algorithms")
    return {label: select_algorithm(algorithm) for label, algorithm in labeled.items()}


def label_problems(problems: Problems) -> dict[Any, list[Task]]:
    """Return the instances for each label of the result's column "problem"."""
    tasks = {}
    for label, value in _label_items(problems, _get_problem_label, "problems").items():
        instances = value if isinstance(value, list | tuple) else [value]
        if not instances:
            raise ValueError(f"problems[{label!r}] has no instances")
        tasks[label] = [convert_to_task(instance) for instance in instances]
    return tasks


def _unwrap_shuffled(problem: Problem) -> Problem:
    return problem.problem if isinstance(problem, Shuffled) else problem


def _get_algorithm_label(algorithm: BaseAlgorithm | str) -> str:
    return algorithm if isinstance(algorithm, str) else type(algorithm).__name__


def _get_problem_label(problem: Any) -> str:
    objective = convert_to_task(problem).f
    if isinstance(objective, Problem):
        return f"{type(_unwrap_shuffled(objective)).__name__}-{objective.n}"
    return getattr(objective, "__name__", type(objective).__name__)


def _label_items(argument: Any, get_label: Callable[[Any], str], parameter_name: str) -> dict[Any, Any]:
    """Convert a mapping, an iterable or a single item to a dict."""
    if isinstance(argument, Mapping):
        labeled = dict(argument)
    else:
        items = list(argument) if isinstance(argument, Iterable) and not isinstance(argument, str) else [argument]
        labeled = dict(zip(_deduplicate_labels(list(map(get_label, items))), items, strict=True))
    if not labeled:
        raise ValueError(f"{parameter_name} is empty")
    return labeled


def _deduplicate_labels(labels: list[str]) -> list[str]:
    """Append " #1", " #2", ... to the occurrences of a label that repeats."""
    total_counts = Counter(labels)
    running_counts: Counter[str] = Counter()
    unique_labels = []
    for label in labels:
        running_counts[label] += 1
        unique_labels.append(f"{label} #{running_counts[label]}" if total_counts[label] > 1 else label)
    return unique_labels
