"""Draws the pictures of kikuchi.md, by running its examples."""

import re
from pathlib import Path

from matplotlib import pyplot

HERE = Path(__file__).parent
PAGE = (HERE / "kikuchi.md").read_text()

pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "manual"})
exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)))
for number, name in zip(pyplot.get_fignums(), re.findall(r"\((pictures/.*)\)", PAGE), strict=True):
    figure = pyplot.figure(number)
    figure.set_size_inches(6, 3.2)
    figure.savefig(HERE / name, metadata={"Date": None, "Creator": None})
