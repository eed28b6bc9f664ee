"""Progress bars, in a terminal and in a notebook."""

import os
import sys
from typing import Any

lazy from tqdm.auto import tqdm


def progress(description: str, total: int | None = None, unit: str = "it") -> Any:
    """Return a tqdm bar that appears after half a second. ``HMW_PROGRESS=0`` hides all bars."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    shown = os.environ.get("HMW_PROGRESS", "1" if watched else "0") != "0"
    return tqdm(desc=description, total=total, unit=unit, delay=0.5, leave=False, disable=not shown)
