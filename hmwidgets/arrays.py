"""Names for the array types that the numerics pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
"""Double precision, or single where a hot loop says so."""
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]
Saved = dict[str, Any]
"""What an object saves of itself: JSON values and arrays, nested in dicts and lists."""
