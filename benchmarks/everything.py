"""Runs the speed benchmarks of every public feature, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

from common import parser

# The command of each part: a script in this directory and its arguments. SHARED is replaced by the data directory.
COMMANDS = {
    **{part: ["features.py", part] for part in ("estimators", "ways", "commands", "algorithms", "methods", "readers")},
    **{part: ["scaling.py", part] for part in ("cores", "growth", "wide")},
    "trees": ["trees.py", "SHARED"],
    "bayesian": ["bayesian_networks.py", "SHARED"],
    "inference": ["inference_speed.py", "SHARED"],
    "pateda": ["pateda_runs.py"],
    "solver": ["solver.py", "SHARED", "peer"],
}


def main():
    argument_parser = parser(__doc__)
    argument_parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    arguments = argument_parser.parse_args()
    for part in arguments.only:
        print(f"\n## {part}\n", flush=True)
        script, *script_arguments = (arguments.shared if word == "SHARED" else word for word in COMMANDS[part])
        subprocess.run([sys.executable, Path(__file__).with_name(script), *script_arguments], check=True)


if __name__ == "__main__":
    main()
