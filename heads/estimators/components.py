"""Principal components. Trees, kernels and neighbours do better, and are quicker, on the few
directions in which an embedding varies most than on all of its values."""

from dataclasses import dataclass

import numpy as np

from ...featurestore.arrays import unit
from ...featurestore.paged import Paged
from ..settings import Width
from .base import Head

_SAMPLE = 4096


def principal_axes(rows: Paged, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading axes of centred rows, as columns, and the variance along each.

    Found by subspace iteration on a sample, so the cost does not grow with the rows.
    """
    random = np.random.default_rng(seed)
    z = rows.sample(_SAMPLE, random)
    basis = random.standard_normal((z.shape[1], count + 16), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(z.T @ (z @ basis))[0]
    along = z @ basis
    variances, turn = np.linalg.eigh(along.T @ along / len(z))
    return (basis @ turn[:, ::-1][:, :count]), variances[::-1][:count].clip(0)


@dataclass(eq=False, kw_only=True)
class Compressing(Head):
    """A head that reads the leading `components` of each feature."""

    components: Width = 48

    def _learn_components(self, z: Paged) -> Paged:
        self.axes_ = {}
        for index in np.flatnonzero(self.widths_ > self.components).tolist():
            block = z.map(lambda page, index=index: self._blocks(page)[index])
            self.axes_[str(index)] = principal_axes(block, self.components, self.random_state)[0]
        return z.map(self._compress)

    def _compress(self, z: np.ndarray) -> np.ndarray:
        """Rows of about unit length. An embedding keeps only its direction; a narrow feature,
        whose values may each mean something, stays as it is."""
        parts = []
        shares = np.array(self.emphasis or [1] * len(self.widths_), np.float32)
        for index, block in enumerate(self._blocks(z)):
            if (axes := self.axes_.get(str(index))) is None:
                parts.append(block / z.shape[1] ** 0.5)
            else:
                parts.append(unit(block @ axes) * np.sqrt(shares[index] / shares.sum()))
        return np.hstack(parts)

    def _blocks(self, z: np.ndarray) -> list[np.ndarray]:
        return np.split(z, np.cumsum(self.widths_)[:-1], axis=1)
