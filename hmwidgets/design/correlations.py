"""How emulators' errors are correlated, and so how much of their variance a design resolves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.derived import is_stochastic
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.threads import thread_map

Correlation = Callable[[Floats, Floats], Floats]
_PROBES = 24


def _correlation(emulators: EmulatorSet, index: int, a: Floats, b: Floats) -> Floats:
    one = emulators.select(np.array([index]))
    scaled = emulators.covariance(a, b, index) / np.sqrt(one.latent(a).variance)
    scaled /= np.sqrt(one.latent(b).variance.T)
    return scaled


def cholesky(correlation: Floats) -> Floats:
    """Return the lower factor, after adding as little to the diagonal as rounding makes necessary.

    What is added acts as noise in the runs, so it errs towards expecting less of them.
    """
    for noise in 10.0 ** np.arange(-10, 2):
        try:
            return np.linalg.cholesky(correlation + noise * np.eye(len(correlation)))
        except np.linalg.LinAlgError:
            continue
    raise RuntimeError("An emulator's covariance is not positive definite.")


@dataclass(frozen=True)
class Correlations:
    """One correlation function per group of outputs, and the ``group`` of each output.

    The outputs of a shared network or of a separable emulator form one group, and cost as one.
    """

    functions: Sequence[Correlation]
    group: Ints
    stochastic: bool = False

    @classmethod
    def of(cls, emulators: EmulatorSet, typical: Floats) -> "Correlations":
        """Group the outputs whose correlations agree among some ``typical`` points."""
        probes, functions, seen, group = typical[:_PROBES], [], list[Floats](), []
        for j in range(len(emulators.outputs)):
            own = _correlation(emulators, j, probes, probes)
            alike = [g for g, other in enumerate(seen) if np.allclose(own, other, 1e-5, 0)]
            group.append(alike[0] if alike else len(seen))
            if not alike:
                seen.append(own)
                functions.append(partial(_correlation, emulators, j))
        return cls(functions, np.array(group), is_stochastic(emulators))

    def left(self, points: Floats, design: Floats, sizes: Sequence[int]) -> Floats:
        """Return the share of variance left by each number of the design's first runs.

        The shape is (sizes, points, outputs).
        """
        if len(design) == 0:
            return np.ones((len(sizes), len(points), len(self.group)))
        if self.stochastic:
            # Replicates have scatter of their own, which emulators give only to distinct points.
            design = design + 1e-13 * np.arange(1, len(design) + 1)[:, None]

        def one(correlation: Correlation) -> Floats:
            both = correlation(design, np.concatenate([design, points]))
            among, across = np.split(both, [len(design)], axis=1)
            white = solve_triangular(cholesky(among), across, lower=True, check_finite=False)
            return np.array([1 - np.einsum("ij,ij->j", white[:n], white[:n]) for n in sizes])

        return np.stack(thread_map(one, self.functions), axis=-1)[..., self.group].clip(0, 1)
