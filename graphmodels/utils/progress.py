"""Progress bars for long fits."""

from collections.abc import Iterable

from cython_ext.runtime.resources import get_setting

DELAY_SECONDS = 2.0  # a loop that ends sooner shows no bar
REFRESH_SECONDS = 0.5  # limits the output that a notebook has to store


def track_progress[Item](items: Iterable[Item], label: str) -> Iterable[Item]:
    """Wrap `items` in a progress bar on standard error, if the `progress` setting is on."""
    if not get_setting("progress"):
        return items
    from tqdm import tqdm

    return tqdm(items, label, leave=False, delay=DELAY_SECONDS, mininterval=REFRESH_SECONDS)
