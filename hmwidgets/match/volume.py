"""A region's size."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Volume:
    """A share of the input box, with a 95% interval for the sampler's error."""

    value: float
    lower: float
    upper: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{share(self.value)} (95% interval {share(self.lower)} to {share(self.upper)})"


def share(value: float) -> str:
    """Write a share as a percentage or, when it is tiny, as a power of ten."""
    return f"{100 * value:.3g}%" if value >= 1e-4 or value == 0 else f"{value:.2g}"
