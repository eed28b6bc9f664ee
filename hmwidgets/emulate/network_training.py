"""Train the shared network's layers. This is the only module that loads JAX.

The optimiser is SOAP (Vyas et al. 2024): Adam in the eigenvectors of each layer's gradient
covariance. It reaches a smaller error than AdamW does in a third of the time.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.progress import progress

_BATCH = 256
_STEPS_PER_BASIS = 50
_STEPS_PER_LOOK = 5  # at the gradient, for its covariance
_WEIGHT_DECAY = 0.03
_HUBER_WIDTH = 0.1


class _Layer(NamedTuple):
    """A layer's weights and the optimiser's memory of their gradients.

    ``momentum`` and ``squares`` are held in the basis.
    """

    weights: Any
    momentum: Any
    squares: Any
    row_covariance: Any
    column_covariance: Any
    row_basis: Any
    column_basis: Any


def _affine(h: Any, weights: Any) -> Any:
    """Apply a layer to a column per run: XLA takes half as long again over a row per run."""
    return weights.T @ jnp.pad(h, ((0, 1), (0, 0)), constant_values=1)


def _activate(a: Any) -> Any:
    return 0.5 * a * (1 + a * jax.lax.rsqrt(a * a + 4))


def _loss(layers: Sequence[Any], x: Any, y: Any) -> Any:
    """Return a Huber loss for the means plus a Laplace likelihood for the error scales."""
    entry, blocks, exit_, probe, spread = layers
    h = _affine(x.T, entry)
    for first, second in zip(blocks[::2], blocks[1::2], strict=True):
        h += _affine(_activate(_affine(h, first)), second)
    known = ~jnp.isnan(y.T)
    error = _affine(h, exit_) - jnp.nan_to_num(y.T)
    size = jnp.sqrt(error**2 + _HUBER_WIDTH**2 / 4)
    log_scale = _affine(_activate(_affine(jax.lax.stop_gradient(h), probe)), spread)
    miss = jax.lax.stop_gradient(jnp.abs(error)) + 1e-4
    return (known * (size + log_scale + miss * jnp.exp(-jnp.maximum(log_scale, -12)))).mean()


def _update(layer: _Layer, gradient: Any, count: Any, rate: Any) -> _Layer:
    rotated = layer.row_basis.mT @ gradient @ layer.column_basis
    momentum = 0.95 * layer.momentum + 0.05 * rotated
    squares = 0.99 * layer.squares + 0.01 * rotated**2
    scaled = momentum / (jnp.sqrt(squares / (1 - 0.99**count)) + 1e-12)
    step = layer.row_basis @ scaled.clip(-3, 3) @ layer.column_basis.mT
    weights = layer.weights - rate * (step + _WEIGHT_DECAY * layer.weights)
    return layer._replace(weights=weights, momentum=momentum, squares=squares)


def _observe(layer: _Layer, gradient: Any) -> _Layer:
    kept = 0.98**_STEPS_PER_LOOK
    return layer._replace(
        row_covariance=kept * layer.row_covariance + gradient @ gradient.mT,
        column_covariance=kept * layer.column_covariance + gradient.mT @ gradient,
    )


@jax.jit
def _train_in_one_basis(state: list[_Layer], *batches: Any) -> Any:
    def step(carried: Any, batch: Any) -> tuple[Any, None]:
        state, _ = carried
        gradients = jax.grad(_loss)([layer.weights for layer in state], *batch[:2])
        state = [_update(*pair, *batch[2:]) for pair in zip(state, gradients, strict=True)]
        return (state, gradients), None

    def look(state: list[_Layer], batches: Any) -> tuple[list[_Layer], None]:
        placeholders = [layer.weights for layer in state]
        (state, gradients), _ = jax.lax.scan(step, (state, placeholders), batches)
        return list(map(_observe, state, gradients, strict=True)), None

    grouped = [part.reshape(-1, _STEPS_PER_LOOK, *part.shape[1:]) for part in batches]
    return jax.lax.scan(look, state, grouped)[0]


def _in_new_basis(layer: _Layer) -> _Layer:
    old = _Layer(*map(np.asarray, layer))
    rows, columns = np.linalg.eigh(old.row_covariance)[1], np.linalg.eigh(old.column_covariance)[1]
    momentum = rows.mT @ old.row_basis @ old.momentum @ old.column_basis.mT @ columns
    return layer._replace(momentum=momentum, row_basis=rows, column_basis=columns)


def _fresh(weights: Floats) -> _Layer:
    *stack, rows, columns = weights.shape
    zero = np.zeros_like(weights)
    left, right = (np.tile(np.eye(k, dtype=np.float32), (*stack, 1, 1)) for k in (rows, columns))
    return _Layer(weights, zero, zero, 0 * left, 0 * right, left, right)


def train(
    layers: Sequence[Floats],
    x: Floats,
    y: Floats,
    chances: Floats,
    *,
    steps: int,
    rate: float,
    rng: np.random.Generator,
) -> list[Floats]:
    """Return the layers after training on runs drawn with these ``chances``. NaN is skipped."""
    state = [_fresh(weights) for weights in layers]
    x, y = x.astype(np.float32), y.astype(np.float32)
    counts = np.arange(1, steps + 1, dtype=np.float32)
    rates = rate * np.minimum(counts / 150, 1) * (1 - counts / steps)
    with progress("Training the network", steps, "step") as bar:
        for start in range(0, steps - _STEPS_PER_BASIS + 1, _STEPS_PER_BASIS):
            now = slice(start, start + _STEPS_PER_BASIS)
            rows = rng.choice(len(x), (_STEPS_PER_BASIS, _BATCH), p=chances)
            state = _train_in_one_basis(state, x[rows], y[rows], counts[now], rates[now])
            state = [_in_new_basis(layer) for layer in state]
            bar.update(_STEPS_PER_BASIS)
    return [np.array(layer.weights) for layer in state]
