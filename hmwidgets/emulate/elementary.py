"""The exponential and the logarithm, in forms that compiled loops can vectorise.

Without AVX-512 NumPy takes doubles one at a time, as does any loop that calls the C library.
"""

from math import factorial

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats

IN_ORDER = {"contract", "nnan", "ninf", "nsz"}
"""The liberties of ``fastmath`` but for reordering sums, which would undo the rounding here."""

_ROUNDER = 1.5 * 2.0**52 + 1023
_LOG_2, _LOG_2_REST = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / factorial(k) for k in range(1, 13))
_ATANH_SERIES = tuple(1 / k for k in range(1, 25, 2))
_ROUNDER_BITS, _ONE_BITS, _ROOT_HALF_BITS = np.array([_ROUNDER - 1023, 1, 0.5**0.5]).view(np.int64)


@njit(cache=True, fastmath=IN_ORDER)
def _series(x: float, c: tuple[float, ...]) -> float:
    """Sum twelve terms in three parts, which the processor works on at once."""
    square = x * x
    first = c[0] + x * c[1] + square * (c[2] + x * c[3])
    second = c[4] + x * c[5] + square * (c[6] + x * c[7])
    third = c[8] + x * c[9] + square * (c[10] + x * c[11])
    return first + square * square * (second + square * square * third)


@njit(cache=True, fastmath=IN_ORDER)
def exp_parts(x: float) -> tuple[float, float]:
    """Return p and q with exp(x) = p (1 + q), for |x| < 700."""
    shifted = x * (1 / np.log(2.0)) + _ROUNDER
    whole = shifted - _ROUNDER
    rest = x - whole * _LOG_2 - whole * _LOG_2_REST
    power = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return power, rest * _series(rest, _EXP_SERIES)


@njit(cache=True, nogil=True, fastmath=IN_ORDER, error_model="numpy")
def take_logs(values: Floats) -> None:
    """Overwrite a vector of finite numbers, each over 1e-307, with their logarithms."""
    for i in range(len(values)):
        bits = np.float64(values[i]).view(np.int64)
        exponent = (bits + (_ONE_BITS - _ROOT_HALF_BITS)) >> 52
        near_one = np.int64(bits - (exponent << 52) + _ONE_BITS).view(np.float64)
        whole = np.int64(exponent + _ROUNDER_BITS).view(np.float64) - _ROUNDER
        ratio = (near_one - 1) / (near_one + 1)
        values[i] = whole * np.log(2.0) + 2 * ratio * _series(ratio * ratio, _ATANH_SERIES)
