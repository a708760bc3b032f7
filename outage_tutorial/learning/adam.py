"""Adam as pure functions, so that a whole run of steps compiles into one call."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._keras import ops


@dataclass(frozen=True)
class Adam:
    """The defaults are Keras's. A state is the weights and two running moments of the gradient."""

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7

    def step_sizes(self, rate: float, done: ArrayLike, total: int | None = None) -> NDArray:
        """The bias-corrected rate after ``done`` steps. Given a total, it falls along a cosine."""
        done = np.asarray(done)
        sizes = rate * np.sqrt(1 - self.beta_2 ** (done + 1)) / (1 - self.beta_1 ** (done + 1))
        if total is not None:
            sizes *= np.cos(np.pi / 2 * done / total) ** 2
        return sizes.astype(np.float32)

    def descend(self, state: tuple, gradient: Any, step_size: Any) -> tuple:
        """The state after one step against the gradient."""
        weights, mean, square = state
        mean += (gradient - mean) * (1 - self.beta_1)
        square += (gradient * gradient - square) * (1 - self.beta_2)
        return weights - step_size * mean / (ops.sqrt(square) + self.epsilon), mean, square
