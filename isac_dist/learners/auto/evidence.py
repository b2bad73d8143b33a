"""What independent groups of episodes say about a gradient. Arrays are [groups, whitened coordinates]."""

import numpy as np

from isac_dist.core.arrays import Array

_CONFLICT = 6.5


def agreement(gradients: Array) -> Array:
    """The share of the sum's squared length that is signal, from 0 to 1. Middle axes are kept."""
    count, total = len(gradients), np.sum(gradients.sum(axis=0) ** 2, axis=-1)
    excess = np.maximum(total - np.sum(gradients**2, axis=(0, -1)), 0)
    return np.asarray(excess / np.maximum(total, 1e-300) * count / max(count - 1, 1))


def significance(gradients: Array) -> float:
    """The sum of the products between different groups, over its deviation if their mean is zero."""
    products = gradients @ gradients.T
    np.fill_diagonal(products, 0)
    spread = float(np.sqrt(2 * np.sum(products**2)))
    return float(products.sum()) / spread if spread > 0 else 0.0


def contradicts(trusted: Array, suspect: Array) -> bool:
    """Whether `trusted` clearly points where no modest positive multiple of `suspect` does."""
    total = suspect.sum(axis=0)
    multiple = np.clip(trusted.sum(axis=0) @ total / max(total @ total, 1e-300), 0, 3)
    return significance(trusted - multiple * suspect) > _CONFLICT
