"""Type aliases of the arrays in this package."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A row for each solution and a column for each variable. A code is the index of one of the variable's values.
type Codes = NDArray[np.integer[Any]]
type Indices = NDArray[np.intp]
type Values = NDArray[np.float64]
