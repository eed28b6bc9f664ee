"""Long moves along a thin, curved region, guided by the emulators' gradients.

A random walk must take steps as short as the region is thin. A glide follows the surface on which
the tightly held outputs keep their values. It is the Hug move of Ludkin and Sherlock (2023), with
the straight flights replaced by rotations. Rotations and reflections both keep the standard normal
law of position and velocity, so a glide is accepted whenever it ends inside the region.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.linalg import qr
from scipy.special import ndtr

from hmwidgets.arrays import Floats
from hmwidgets.match.region import Slopes

BOUNCES = 6
# How much crossing the region must change outputs, in units of their spread, for them to be held.
# The stricter limit serves where the first would hold every direction.
_THIN = (0.4, 3.0)
_BLOCK_NUMBERS = 1_000_000


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _reflect(velocity: Floats, normals: Floats) -> None:
    """Reverse each velocity's part in the span of its normals, which become orthonormal."""
    n, k, d = normals.shape
    for p in range(n):
        for i in range(k):
            for j in range(i + 1):
                dot = 0.0
                for a in range(d):
                    dot += normals[p, i, a] * normals[p, j, a]
                factor = 1 - 1 / np.sqrt(dot + 1e-300) if j == i else dot
                for a in range(d):
                    normals[p, i, a] -= factor * normals[p, j, a]
            dot = 0.0
            for a in range(d):
                dot += normals[p, i, a] * velocity[p, a]
            for a in range(d):
                velocity[p, a] -= 2 * dot * normals[p, i, a]


def _in_probits(slopes: Slopes, z: Floats) -> Floats:
    gradients = slopes.gradients(ndtr(z))
    gradients *= np.exp(-(z**2) / 2)[:, None] / np.sqrt(2 * np.pi)
    return gradients


@dataclass(frozen=True)
class Glider:
    """Moves points, in probit coordinates, so that ``held`` @ outputs stays as it is."""

    slopes: Slopes
    held: Floats

    @classmethod
    def fitted(cls, slopes: Slopes, z: Floats) -> Glider | None:
        """Return a glider for the region that ``z`` samples, if it has a direction to move in."""
        some = z[:: len(z) // 200 + 1]
        values, gradients = slopes.values(ndtr(some)), _in_probits(slopes, some) * z.std(axis=0)
        spread = np.maximum(values.std(axis=0), 1e-12)
        gradients /= spread[:, None]
        if len(spread) > (most := 2 * z.shape[1]):
            # Each output costs a gradient at every bounce, and a few unlike ones span the rest.
            fields = gradients.transpose(0, 2, 1).reshape(-1, len(spread))
            unlike = qr(fields, mode="r", pivoting=True)[1][:most]
            slopes, spread, gradients = slopes.select(unlike), spread[unlike], gradients[:, unlike]
        sizes, axes = np.linalg.eigh(np.einsum("pid,pjd->ij", gradients, gradients) / len(values))
        held = axes.T[sizes > _THIN[0] ** 2][::-1]
        if len(held) == 0:
            return None
        # Outputs that move together span fewer directions at any one point than over the region.
        local = np.median(np.linalg.svd(held @ gradients, compute_uv=False), axis=0)
        counts = (int((local > thin).sum()) for thin in _THIN)
        count = next((count for count in counts if count < z.shape[1]), 0)
        return cls(slopes, held[:count] / spread) if count else None

    def glide(self, z: Floats, angles: Floats, rng: np.random.Generator) -> Floats:
        """Return where each point ends after ``BOUNCES`` turns, each through its own angle."""
        size = max(64, _BLOCK_NUMBERS // (self.held.shape[1] * z.shape[1]))
        state = z + 1j * rng.standard_normal(z.shape)
        for start in range(0, len(z), size):
            block, half_turn = (
                state[start : start + size],
                np.exp(-0.5j * angles[start : start + size, None]),
            )
            for _ in range(BOUNCES):
                block *= half_turn
                velocity = block.imag.copy()
                _reflect(velocity, self.held @ _in_probits(self.slopes, block.real))
                block.imag = velocity
                block *= half_turn
        return state.real.copy()
