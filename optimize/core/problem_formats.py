"""The formats of problem files, by name and by extension. It imports nothing heavy."""

from pathlib import Path

# What the objective's value is called in each format.
VALUE_NAMES = {
    "cnf": "satisfied clauses",
    "wcnf": "cost",
    "ising": "energy",
    "qubo": "objective",
    "maxcut": "cut weight",
    "uai": "log10 of the product",
}
EXTENSIONS = {name: name for name in VALUE_NAMES} | {"rud": "maxcut", "rudy": "maxcut", "mc": "maxcut"}


def infer_format(path: Path) -> str | None:
    """Return the format of the extension, after removing a compression suffix, or None."""
    name = Path(path.stem) if path.suffix.lower() in (".gz", ".xz", ".bz2", ".zst", ".zip") else path
    return EXTENSIONS.get(name.suffix.lower()[1:])
