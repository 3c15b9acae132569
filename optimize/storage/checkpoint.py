"""The checkpoint of a run: every evaluation, stored so that the same call can replay it and continue."""

import logging
import math
import os
import re
import secrets
from collections import defaultdict, deque
from importlib import metadata
from typing import Any

import numpy as np

from graphmodels.utils.checks import Seed, check_integer
from graphmodels.utils.paths import PathLike
from optimize.core.arrays import Codes
from optimize.core.space import NamedSpace, Space
from optimize.storage.journal import Journal, Record

# Files of format 1 have no fingerprint, and share this ID.
FORMAT_1_OBJECTIVE_ID = "format-1"
# Exact in a JSON reader that holds numbers as doubles.
SEED_BITS = 52


class ReplayDivergedError(Exception):
    """The run asks for other solutions than the checkpoint has: the settings, release or processor changed."""


def _describe_choice(choice: Any) -> str:
    """Return a representation that is equal in every process."""
    if isinstance(choice, set | frozenset):
        return "{" + ", ".join(sorted(map(_describe_choice, choice))) + "}"
    if repr(choice) == object.__repr__(choice):
        attributes = getattr(choice, "__dict__", {})
        scalars = {name: value for name, value in attributes.items() if isinstance(value, str | int | float)}
        return f"{type(choice).__qualname__}({scalars})"
    if isinstance(choice, np.generic):
        choice = choice.item()
    return repr(choice) if isinstance(choice, str) else re.sub(r" at 0x[0-9a-f]+", "", repr(choice))


def _describe_space(space: Space) -> list[Any]:
    if not isinstance(space, NamedSpace):
        return list(space.cards.tolist())
    variables = zip(space.names, space.choices, strict=True)
    return [[_describe_choice(name), list(map(_describe_choice, choices))] for name, choices in variables]


def _get_release() -> str | None:
    return next((distribution.version for distribution in metadata.distributions(name="graphmodels-eda")), None)


def _decode_value(stored: Any) -> float:
    """Convert the "y" of a record. An integer stays exact."""
    if stored is None:
        return math.nan
    return stored if isinstance(stored, int) and stored != float(stored) else float(stored)


class Checkpoint:
    """The evaluations in a journal, and their replay.

    The journal has these records:

    - `{"start": {...}}` precedes the evaluations of each call. Its `told` is the number of earlier evaluations that
      the optimizer received as a warm start. The later ones answer its requests.
    - `{"x": codes, "y": value}` is an evaluation, with null for a failure, and with the `unit` that a command printed.
    - `{"objective_id": ...}` is one more fingerprint or ID whose objective has the stored values.
    - `{"discard": true}` removes the failed evaluations before it.

    Attributes
    ----------
    codes, values
        The solutions and values that the file had when it was opened.
    objective_ids : list of str
        The fingerprints and IDs that are known to have those values.
    last_start : dict
        The last start record, or an empty dict.
    unit : str or None
        The unit of the values, if a command printed them.
    """

    def __init__(self, path: PathLike, space: Space, direction: str) -> None:
        self.journal = Journal(path, "evaluations", exclusive=True)
        self.space = space
        self.values: list[float] = []
        self.objective_ids: list[str] = []
        self.last_start: Record = {}
        self.unit: str | None = None
        self._keys: list[bytes] = []
        self._run_description: Record = {"direction": direction, "space": _describe_space(space)}
        self._unreplayed: defaultdict[bytes, deque[float]] = defaultdict(deque)
        self._unwritten_records: list[Record] = []
        try:
            self._read_records()
        except BaseException:
            self.journal.close()
            raise

    def __str__(self) -> str:
        return f"checkpoint={os.fspath(self.journal.path)!r}"

    @property
    def codes(self) -> Codes:
        return np.frombuffer(b"".join(self._keys), self.space.dtype).reshape(-1, len(self.space.cards))

    def _read_records(self) -> None:
        for record in self.journal:
            try:
                self._apply_record(record)
            except KeyError, TypeError, ValueError, OverflowError:
                self._check_run_description()
                raise ValueError(f"{self} has a damaged record: {str(record)[:200]}") from None
        self._check_run_description()
        key_size = len(self.space.cards) * self.space.dtype.itemsize
        if self._keys and (not self.last_start or set(map(len, self._keys)) != {key_size}):
            raise ValueError(f"{self} is damaged: its solutions do not fit the space")
        self.space.check_codes(self.codes, str(self))

    def _apply_record(self, record: Record) -> None:
        if "start" in record:
            check_integer("told", record["start"]["told"], 0)
            self.last_start = record["start"]
            self.objective_ids.append(self.last_start.get("objective_id", FORMAT_1_OBJECTIVE_ID))
        elif "objective_id" in record:
            self.objective_ids.append(record["objective_id"])
        elif "discard" in record:
            self._remove_failures()
        else:
            self._keys.append(np.array(record["x"], self.space.dtype).tobytes())
            self.values.append(_decode_value(record["y"]))
            self.unit = record.get("unit", self.unit)

    def _remove_failures(self) -> None:
        successes = [index for index, value in enumerate(self.values) if not math.isnan(value)]
        self._keys = [self._keys[index] for index in successes]
        self.values = [self.values[index] for index in successes]
        if successes:
            self.last_start = self.last_start | {"told": len(successes)}
        else:
            self.last_start = {}
            self.objective_ids = []

    def _check_run_description(self) -> None:
        if not self.last_start:
            return
        for name, expected in self._run_description.items():
            actual = self.last_start.get(name)
            if actual == expected:
                continue
            if name == "space" and isinstance(actual, list):
                differences = (pair for pair in zip(actual, expected, strict=False) if pair[0] != pair[1])
                actual, expected = next(differences, (f"{len(actual)} variables", len(expected)))
            raise ValueError(
                f"{self} is from a run with another {name}: it has {actual!s:.200}, expected {expected!s:.200}. "
                "Pass a different path."
            )

    def choose_seed(self, seed: Seed) -> Seed:
        """Return `seed`, or else the stored seed, or else a new one."""
        if seed is not None:
            return seed
        stored_seed: int | None = self.last_start.get("seed")
        return secrets.randbits(SEED_BITS) if stored_seed is None else stored_seed

    def begin_run(
        self, objective_name: str, objective_id: str, seed: Seed, *, warm_start: bool
    ) -> tuple[Codes, list[float]]:
        """Return the evaluations to tell the optimizer first: all of them for a warm start. The others are replayed."""
        told_count = len(self.values) if warm_start else min(len(self.values), self.last_start.get("told", 0))
        self._unreplayed.clear()
        for key, value in zip(self._keys[told_count:], self.values[told_count:], strict=True):
            self._unreplayed[key].append(value)
        call_description = {
            "objective": objective_name,
            "objective_id": objective_id,
            "seed": int(seed) if isinstance(seed, int | np.integer) else None,
            "release": _get_release(),
            "told": told_count,
        }
        self._unwritten_records = [{"start": self._run_description | call_description}]
        return self.codes[:told_count], self.values[:told_count]

    def log_reuse(self) -> None:
        """Log how many values the run reuses, if any."""
        if self.values:
            message = f"{self.journal.path.name}: reusing {len(self.values):,} values of {self.last_start['objective']}"
            logging.getLogger("optimize").warning("%s", message)

    def replay_values(self, codes: Codes) -> dict[int, float]:
        """Return the stored values by row index. Raise ReplayDivergedError if the run has left the stored path."""
        if not self._unreplayed:
            return {}
        values = {}
        for index, key in enumerate(map(np.ndarray.tobytes, codes)):
            if key in self._unreplayed:
                values[index] = self._unreplayed[key].popleft()
                if not self._unreplayed[key]:
                    del self._unreplayed[key]
        if self._unreplayed and len(values) < len(codes):
            raise ReplayDivergedError
        return values

    def append_evaluations(self, codes: Codes, values: list[float], unit: str | None) -> None:
        """Write evaluations that have just ended."""
        records = self._unwritten_records
        for row, value in zip(codes.tolist(), values, strict=True):
            records.append({"x": row, "y": None if math.isnan(value) else value})
        if unit != self.unit:
            records[-1]["unit"] = self.unit = unit
        self.objective_ids += [record["start"]["objective_id"] for record in records if "start" in record]
        self.journal.append(records)
        self._unwritten_records = []

    def add_objective_id(self, objective_id: str) -> None:
        """Record that the objective with this fingerprint or ID has the stored values."""
        if self.objective_ids and objective_id not in self.objective_ids:
            self.objective_ids.append(objective_id)
            self.journal.append([{"objective_id": objective_id}])

    def discard_failures(self) -> None:
        """Remove the failed evaluations, so that they can be tried again."""
        self._remove_failures()
        self.journal.append([{"discard": True}])
