"""The subcommand `graphmodels infer`, which queries a UAI model."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import graphmodels as gm
from graphmodels.cli.choices import METHODS
from graphmodels.io.uai import LOG_10, format_uai_result
from graphmodels.utils.checks import check_choice, check_positive

MAX_MEMORY_GIB = 1e9  # keeps the number of bytes within int64
_PAIR = re.compile(r"([0-9]+)=([0-9]+)")


class _QueryOutput(NamedTuple):
    result: Any
    json_fields: dict[str, Any]
    diagnostics: dict[str, float]


def _parse_evidence(items: list[str]) -> dict[int, int]:
    """Merge the values of --evidence, each of which is a file or a list of VARIABLE=STATE pairs."""
    evidence: dict[int, int] = {}
    for item in items:
        if "=" not in item or Path(item).exists():
            pairs = list(gm.read_uai_evidence(item).items())
        elif _PAIR.sub("", item).strip(", "):
            raise ValueError(f"evidence must be a file, or numbers as in VARIABLE=STATE, not {item!r}")
        else:
            pairs = [(int(variable), int(state)) for variable, state in _PAIR.findall(item)]
        for variable, state in pairs:
            if evidence.setdefault(variable, state) != state:
                raise ValueError(f"variable {variable} is observed in two different states")
    return evidence


def _run_query(network: gm.MarkovNetwork, evidence: dict[int, int], arguments: argparse.Namespace) -> _QueryOutput:
    diagnostics = {}
    if arguments.task == "mar":
        marginals = network.marginals(evidence, arguments.method, random_state=arguments.seed)
        if (table := marginals.diagnostics) is not None:
            diagnostics = {"max_r_hat": table["r_hat"].max(), "max_stderr": table["stderr"].max()}
        return _QueryOutput(marginals, {"marginals": [series.tolist() for series in marginals.values()]}, diagnostics)
    if arguments.task == "pr":
        estimate = network.log_partition(evidence, arguments.method, random_state=arguments.seed)
        if arguments.method == "ais":
            diagnostics = {"log10_stderr": estimate.stderr / LOG_10}
        return _QueryOutput(estimate, {"log10_z": estimate / LOG_10}, diagnostics)
    rows = network.most_probable(1, evidence)
    return _QueryOutput(rows, {"state": rows[0].tolist()}, {"log10_value": network.log_product(rows)[0] / LOG_10})


def run_infer(arguments: argparse.Namespace) -> None:
    """Print the result as JSON, or in the UAI format with the diagnostics on standard error."""
    check_choice(f"--method for --task {arguments.task}", arguments.method, METHODS[arguments.task])
    if arguments.memory_limit is not None:
        gm.set_config(memory_limit=check_positive("--memory-limit", arguments.memory_limit, MAX_MEMORY_GIB) * 2**30)
    network = gm.read_uai(arguments.model)
    evidence = _parse_evidence(arguments.evidence)
    try:
        output = _run_query(network, evidence, arguments)
    except (ValueError, gm.ConvergenceError) as error:
        raise ValueError(f"{arguments.model}: {error}") from None
    if arguments.json:
        print(
            json.dumps({"task": arguments.task, "method": arguments.method} | output.json_fields | output.diagnostics)
        )
        return
    print(format_uai_result(output.result), end="")
    for name, value in output.diagnostics.items():
        print(f"{name}: {value:.10g}", file=sys.stderr)
