"""What knowing f on hyperplanes does to a correlation and a mean (Jackson 2018, section 5.2).

If the correlation is a product over the inputs that boundaries fix, knowing f on a set of parallel
boundaries replaces the factor of their inputs by its conditional on the boundaries' places. The
mean interpolates between the point's projections onto them, with that factor's kriging weights.
One set after another, fewest fixed inputs first, this gives 5.2.12 to 5.2.52. Nothing depends on
any points within a boundary, so it holds for continuous ones (5.2.10).

A boundary's *place* is a point of the unit cube with NaN for each input that it leaves free.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats, Ints

AxisCorrelation = Callable[[int, Floats, Floats], Floats]
"""Given an input and two arrays of its values: their correlations, broadcast elementwise."""


class _Parallel(NamedTuple):
    """The boundaries that fix the same ``axes``, and the earlier sets that lie within those."""

    axes: frozenset[int]
    members: Ints
    inner: list[_Parallel]


def clash(places: Floats) -> tuple[int, int] | None:
    """Return two boundaries that are neither perpendicular nor parallel: no formula joins them."""
    fixed = np.isfinite(places).astype(int)
    shared, sizes = fixed @ fixed.T, fixed.sum(axis=1)
    pairs = np.argwhere((shared > 0) & (shared < np.minimum.outer(sizes, sizes)))
    return (int(pairs[0, 0]), int(pairs[0, 1])) if len(pairs) else None


def project(x: Floats, place: Floats) -> Floats:
    """Return the points moved onto a boundary."""
    return np.where(np.isnan(place), x, place)


@dataclass(frozen=True)
class Geometry:
    """Boundaries that do not ``clash``, a row of ``places`` each."""

    places: Floats

    @cached_property
    def axes(self) -> Ints:
        """The inputs that any boundary fixes."""
        return np.flatnonzero(np.isfinite(self.places).any(axis=0))

    @cached_property
    def _outermost(self) -> list[_Parallel]:
        own = [frozenset(np.flatnonzero(np.isfinite(place)).tolist()) for place in self.places]
        sets: list[_Parallel] = []
        for axes in sorted(dict.fromkeys(own), key=len):
            members = np.flatnonzero([other == axes for other in own])
            inner = [earlier for earlier in sets if earlier.axes < axes]
            sets = [earlier for earlier in sets if not earlier.axes < axes]
            sets.append(_Parallel(axes, members, inner))
        return sets

    def _before(self, r: AxisCorrelation, own: _Parallel, a: Floats, b: Floats) -> Floats:
        """Return the factor of a set's inputs, adjusted only by the sets within it."""
        plain = own.axes.difference(*(inner.axes for inner in own.inner))
        factors = [r(axis, a[..., axis], b[..., axis]) for axis in sorted(plain)]
        return _product([*factors, *(self._after(r, inner, a, b) for inner in own.inner)])

    def _whitened(self, r: AxisCorrelation, own: _Parallel, x: Floats) -> tuple[Floats, Floats]:
        """Return W, with W W' the inverse correlation of a set's places, and Corr[x, places] W."""
        places = self.places[own.members]
        sizes, vectors = np.linalg.eigh(self._before(r, own, places[:, None], places))
        # A boundary that lies within another adds nothing.
        root = vectors / np.sqrt(np.where(sizes > 1e-13, sizes, np.inf))
        return root, self._before(r, own, x[..., None, :], places) @ root

    def _after(self, r: AxisCorrelation, own: _Parallel, a: Floats, b: Floats) -> Floats:
        resolved = np.einsum("...k,...k", *(self._whitened(r, own, x)[1] for x in (a, b)))
        return self._before(r, own, a, b) - resolved

    def factors(self, r: AxisCorrelation, a: Floats, b: Floats) -> list[Floats]:
        """Return the factors of the adjusted correlation over ``axes``, broadcast over points."""
        return [self._after(r, own, a, b) for own in self._outermost]

    def factor(self, r: AxisCorrelation, a: Floats, b: Floats) -> Floats:
        """Return the product of the ``factors``."""
        return _product(self.factors(r, a, b))

    def _targets(self, sets: list[_Parallel]) -> list[tuple[int, Floats]]:
        found = [(-1, np.full(self.places.shape[1], np.nan))]
        for own in sets:
            inner = self._targets(own.inner)
            mine = inner + [
                (k if source < 0 else source, project(self.places[k], place))
                for k in own.members
                for source, place in inner
            ]
            found = [(max(s, t), project(p, q)) for s, p in found for t, q in mine]
        return found

    @cached_property
    def projections(self) -> tuple[Ints, Floats]:
        """The boundaries and intersections that points are projected onto.

        For each: a boundary that gives f there, and its place.
        """
        sources, places = zip(*self._targets(self._outermost)[1:], strict=True)
        return np.array(sources), np.array(places)

    def _coefficients(self, r: AxisCorrelation, sets: list[_Parallel], x: Floats) -> Floats:
        """Return c, in the order of ``_targets``, such that c' f is what the sets leave of f."""
        found = np.ones((len(x), 1))
        for own in sets:
            root, white = self._whitened(r, own, x)
            there = self._coefficients(r, own.inner, self.places[own.members])
            mine = np.hstack(
                [self._coefficients(r, own.inner, x), _pairs(-white @ root.T, there[None])]
            )
            found = _pairs(found, mine[:, None])
        return found

    def weights(self, r: AxisCorrelation, x: Floats) -> Floats:
        """Return the weight of f at each of a point's ``projections`` in the adjusted mean."""
        return -self._coefficients(r, self._outermost, x)[:, 1:]


def _pairs(first: Floats, second: Floats) -> Floats:
    both = first[:, :, None] * second
    return both.reshape(len(both), both.shape[1] * both.shape[2])


def _product(factors: list[Floats]) -> Floats:
    total = factors[0]
    for factor in factors[1:]:
        total = total * factor
    return total
