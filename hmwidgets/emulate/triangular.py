"""In-place LAPACK and BLAS calls on lower triangles, made without the interpreter lock.

SciPy's Python wrappers hold the lock, so emulators fitted in threads would take turns. Its Cython
interface exports the same routines as addresses, and ctypes releases the lock to call them.
A matrix may be row-major or column-major. What lies above a lower triangle is never read.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from hmwidgets.arrays import Floats, Ints

_SMALL_BLOCK = 64
_DOUBLE_ONE, _DOUBLE_ZERO = ctypes.byref(ctypes.c_double(1)), ctypes.byref(ctypes.c_double(0))
_SINGLE_ONE = ctypes.byref(ctypes.c_float(1))


@cache
def _routine(library: str, name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


@cache
def _integer(value: int) -> object:
    return ctypes.byref(ctypes.c_int(value))


def _stored(a: Floats) -> tuple[bool, int, object]:
    """Return whether Fortran sees the matrix transposed, its address and its leading dimension."""
    down, across = (stride // a.itemsize for stride in a.strides)
    if down == 1 and across >= len(a):
        return False, a.ctypes.data, _integer(max(across, 1))
    return True, a.ctypes.data, _integer(max(down, a.shape[1], 1))


def _lapack(name: str, lower: Floats, before: tuple = (), after: tuple = ()) -> None:
    (flipped, *matrix), info = _stored(lower), ctypes.c_int()
    arguments = *before, _integer(len(lower)), *matrix, *after, ctypes.byref(info)
    _routine("lapack", name, 1 + len(arguments))(b"U" if flipped else b"L", *arguments)
    if info.value:
        raise np.linalg.LinAlgError(f"{name} failed at row {info.value}")


def _apply(name: str, lower: Floats, b: Floats, transposed: bool) -> Floats:
    if b.itemsize not in b.strides:
        b = b.copy()
    (flipped, *triangle), (b_flipped, *matrix) = _stored(lower), _stored(b)
    rows, columns = b.shape[::-1] if b_flipped else b.shape
    prefix, one = ("s", _SINGLE_ONE) if b.itemsize == 4 else ("d", _DOUBLE_ONE)
    _routine("blas", prefix + name, 11)(
        b"R" if b_flipped else b"L",
        b"U" if flipped else b"L",
        b"T" if transposed ^ flipped ^ b_flipped else b"N",
        *(b"N", _integer(rows), _integer(columns), one, *triangle, *matrix),
    )
    return b


def multiply(lower: Floats, b: Floats, *, transposed: bool = False) -> Floats:
    """Return ``lower @ b``, or ``lower.T @ b``, overwriting ``b``."""
    return _apply("trmm", lower, b, transposed)


def solve(lower: Floats, b: Floats, *, transposed: bool = False) -> Floats:
    """Return the inverse of ``lower``, or of its transpose, times ``b``, overwriting ``b``."""
    return _apply("trsm", lower, b, transposed)


def factorise(matrix: Floats) -> Floats:
    """Overwrite the lower triangle of K = L L' with L."""
    _lapack("dpotrf", matrix)
    return matrix


def factorise_pivoted(matrix: Floats) -> Ints:
    """Do as ``factorise``, taking the row with most variance left each time. Return that order."""
    order, work = np.empty(len(matrix), np.intc), np.empty(2 * len(matrix))
    rank = ctypes.byref(ctypes.c_int())
    _lapack("dpstrf", matrix, after=(order.ctypes.data, rank, _DOUBLE_ZERO, work.ctypes.data))
    return order.astype(np.intp) - 1


def invert(lower: Floats) -> Floats:
    """Overwrite a lower triangle with its inverse."""
    # Halving hands most of the work to trmm, which is several times faster than trtri.
    if len(lower) <= _SMALL_BLOCK:
        _lapack("dtrtri", lower, (b"N",))
        return lower
    half = len(lower) // 2
    below = multiply(invert(lower[half:, half:]), lower[half:, :half])
    below *= -1
    multiply(invert(lower[:half, :half]), below.T, transposed=True)
    return lower


def gram(a: Floats) -> Floats:
    """Return the lower triangle of ``a @ a.T``, column-major."""
    (n, k), (flipped, *matrix) = a.shape, _stored(a)
    result = np.empty((n, n), order="F")
    _routine("blas", "dsyrk", 10)(
        *(b"L", b"T" if flipped else b"N", _integer(n), _integer(k), _DOUBLE_ONE, *matrix),
        *(_DOUBLE_ZERO, *_stored(result)[1:]),
    )
    return result
