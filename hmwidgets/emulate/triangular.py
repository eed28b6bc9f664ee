"""In-place LAPACK and BLAS calls on lower triangles, made without the interpreter lock.

SciPy's Python wrappers hold the lock, so emulators fitted in threads would take turns. Its Cython
interface exports the same routines as addresses, and ctypes releases the lock to call them.
Arrays are row-major here, so LAPACK sees each one transposed: a lower triangle as an upper one.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from hmwidgets.arrays import Floats

_SMALL_BLOCK = 64


@cache
def _routine(library: str, name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _integer(value: int) -> object:
    return ctypes.byref(ctypes.c_int(value))


def _matrix(a: Floats) -> tuple[int, object]:
    return a.ctypes.data, _integer(max(a.strides[0] // a.itemsize, a.shape[1]))


def _lapack(name: str, flags: tuple[bytes, ...], a: Floats) -> None:
    info = ctypes.c_int()
    _routine("lapack", name, len(flags) + 4)(
        *flags, _integer(len(a)), *_matrix(a), ctypes.byref(info)
    )
    if info.value:
        raise np.linalg.LinAlgError(f"{name} failed at row {info.value}")


def multiply(lower: Floats, b: Floats, *, on_right: bool = False, by: float = 1.0) -> Floats:
    """Return ``by * lower @ b``, or ``by * b @ lower``, overwriting ``b`` if it is row-major."""
    if b.strides[1] != b.itemsize:
        b = b.copy()
    name, number = ("strmm", ctypes.c_float) if b.itemsize == 4 else ("dtrmm", ctypes.c_double)
    _routine("blas", name, 11)(
        b"L" if on_right else b"R",
        *(b"U", b"N", b"N", _integer(b.shape[1]), _integer(b.shape[0])),
        *(ctypes.byref(number(by)), *_matrix(lower), *_matrix(b)),
    )
    return b


def _invert(lower: Floats) -> None:
    # Halving hands most of the work to trmm, which is several times faster than trtri.
    if len(lower) <= _SMALL_BLOCK:
        _lapack("dtrtri", (b"U", b"N"), lower)
        return
    half = len(lower) // 2
    first, second, below = lower[:half, :half], lower[half:, half:], lower[half:, :half]
    _invert(first)
    _invert(second)
    multiply(first, multiply(second, below, by=-1.0), on_right=True)


def inverse_factor(matrix: Floats) -> Floats:
    """Overwrite the lower triangle of K = L L' with that of the inverse of L.

    The upper triangle is left as it was: pass the result only to the functions of this module.
    """
    _lapack("dpotrf", (b"U",), matrix)
    _invert(matrix)
    return matrix


def transposed_times(lower: Floats, b: Floats) -> Floats:
    """Return ``lower.T @ b``."""
    return multiply(lower, b.T.copy(), on_right=True).T


def gram(lower: Floats) -> Floats:
    """Overwrite the lower triangle with that of ``lower.T @ lower``."""
    _lapack("dlauum", (b"U",), lower)
    return lower
