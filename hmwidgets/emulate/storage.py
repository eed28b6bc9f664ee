"""Save emulators as JSON and plain arrays, so that reading them back runs no code."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.emulate.boundary_process import BoundaryProcess, Remainder, Sum
from hmwidgets.emulate.custom import Custom
from hmwidgets.emulate.derived import Basis, Stochastic, TwoModes
from hmwidgets.emulate.emulator_set import EmulatorSet, Output
from hmwidgets.emulate.network import Network
from hmwidgets.emulate.process import Process
from hmwidgets.emulate.surprises import Surprises
from hmwidgets.emulate.warp import Warp
from hmwidgets.problem.grid import Cells, Grid

_PARTS = (EmulatorSet, Output, Warp, Grid, Cells, Surprises)
_EMULATORS = (
    Process,
    Network,
    Stochastic,
    TwoModes,
    Basis,
    Custom,
    BoundaryProcess,
    Remainder,
    Sum,
)
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (*_PARTS, *_EMULATORS)}
_SHORT_VECTOR = 128


def pack(value: Any, arrays: dict[str, Floats]) -> Any:
    """Return ``value`` as JSON data, moving its large arrays into ``arrays``, each only once.

    A field marked as "supplied" holds the user's code. It is left out, and given again by name.
    """
    if is_dataclass(value):
        saved = [field.name for field in fields(value) if "supplied" not in field.metadata]
        parts = {name: pack(getattr(value, name), arrays) for name in saved}
        return {"kind": type(value).__name__, **parts}
    if isinstance(value, np.ndarray):
        if value.ndim == 1 and value.dtype == float and len(value) <= _SHORT_VECTOR:
            return {"vector": value.tolist()}
        value = np.ascontiguousarray(value)
        key = hashlib.sha256(f"{value.dtype}{value.shape}".encode() + value.tobytes()).hexdigest()
        arrays[key[:16]] = value
        return {"array": key[:16]}
    if isinstance(value, tuple):
        return [pack(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def unpack(data: Any, arrays: Mapping[str, Floats], supplied: Mapping[str, Any]) -> Any:
    """Undo ``pack``."""
    if isinstance(data, list):
        return tuple(unpack(item, arrays, supplied) for item in data)
    if not isinstance(data, dict):
        return data
    if "vector" in data:
        return np.array(data["vector"], float)
    if "array" in data:
        return arrays[data["array"]]
    kind = _KINDS[data["kind"]]
    parts = {name: unpack(part, arrays, supplied) for name, part in data.items() if name != "kind"}
    code = {f.name: supplied.get(f.name) for f in fields(kind) if "supplied" in f.metadata}
    return kind(**parts, **code)
