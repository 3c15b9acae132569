"""The checkpoint of an experiment: one record for each finished run."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from graphmodels.utils.paths import PathLike
from optimize.storage.journal import Journal


class RunLog:
    """Finished runs by key. With `path=None` they are held in memory only."""

    def __init__(self, path: PathLike | None) -> None:
        self.journal = None if path is None else Journal(path, "runs")
        self.runs = {
            record["key"]: _decode_run(record["run"])
            for record in self.journal or ()
            if record.keys() == {"key", "run"}
        }

    def add_run(self, key: str, run: dict[str, Any]) -> None:
        """Store the run in memory and in the file."""
        self.runs[key] = run
        if self.journal:
            self.journal.append([{"key": key, "run": run}])

    def close(self) -> None:
        """Sync and close the file."""
        if self.journal:
            self.journal.close()


def _decode_run(run: dict[str, Any]) -> dict[str, Any]:
    """Convert the non-finite values that the journal stores as strings."""
    if isinstance(run.get("fun"), str):
        run["fun"] = float(run["fun"])
    if "trace" in run:
        run["trace"] = [list(map(float, step)) for step in run["trace"]]
    return run


@contextmanager
def open_run_log(checkpoint: PathLike | RunLog | None) -> Iterator[RunLog]:
    """Open the log of a path and close it afterwards. A `RunLog` belongs to the caller, and stays open."""
    if isinstance(checkpoint, RunLog):
        yield checkpoint
        return
    with closing(RunLog(checkpoint)) as run_log:
        yield run_log
