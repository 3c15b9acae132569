"""The progress bar of a run."""

import math
import sys

from tqdm import tqdm

# A notebook keeps the output of a closed bar, so a short run shows none.
NOTEBOOK_DELAY_SECONDS = 0.5


def _is_notebook() -> bool:
    return "ipykernel" in sys.modules


def is_interactive_session() -> bool:
    """Return whether standard error is a terminal or a notebook."""
    return _is_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar:
    """Shows the number of evaluations and the best value."""

    def __init__(self, max_evaluations: int | None) -> None:
        total = None if max_evaluations is None else int(max_evaluations)
        delay = NOTEBOOK_DELAY_SECONDS if _is_notebook() else 0
        self._bar = tqdm(total=total, unit=" evaluations", leave=False, delay=delay)

    def advance(self, new_count: int, evaluation_count: int, best_value: float) -> None:
        """Count new evaluations, or jump to `evaluation_count` if a checkpoint has supplied more."""
        self._bar.set_postfix_str("" if math.isnan(best_value) else f"best {best_value:.6g}", refresh=False)
        self._bar.update(max(new_count, evaluation_count - self._bar.n))

    def close(self) -> None:
        self._bar.close()
