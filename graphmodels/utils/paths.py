"""The type of a path argument."""

import os

type PathLike = str | os.PathLike[str]
