"""Creation of matplotlib axes and figure files. matplotlib is optional, so it is imported on first use."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphmodels.utils.atomic import check_output_path, open_atomic
from graphmodels.utils.checks import check_choice
from graphmodels.utils.compression import get_format_suffix

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIGURE_SIZE = (11, 8)  # in inches, for a graph: about one page
DOTS_PER_INCH = 120  # keeps 7-point labels legible in a bitmap


def _import_matplotlib(module: str, error_type: type[Exception]) -> Any:
    try:
        return import_module(f"matplotlib.{module}")
    except ImportError:
        raise error_type("plotting requires matplotlib: pip install matplotlib") from None


def get_axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or if it is None the axes of a new pyplot figure of `size` inches."""
    return ax or _import_matplotlib("pyplot", ImportError).subplots(figsize=size, layout="constrained")[1]


@contextmanager
def open_figure(path: Path | None, size: tuple[float, float]) -> Iterator[Any]:
    """Yield a figure that is saved to `path` when the block exits, or None if `path` is None.

    `path` is validated before the block runs, so that a command fails before it does any work.
    """
    if path is None:
        yield None
        return
    figure = _import_matplotlib("figure", ValueError).Figure(figsize=size, layout="constrained")
    format_name = get_format_suffix(path)[1:] or "png"
    check_choice("the figure's extension", format_name, figure.canvas.get_supported_filetypes())
    check_output_path(path)
    yield figure
    content = io.BytesIO()  # some backends seek, which a compressor cannot
    figure.savefig(content, format=format_name, dpi=DOTS_PER_INCH)
    with open_atomic(path) as stream:
        stream.write(content.getbuffer())
