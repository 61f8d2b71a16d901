"""Made-up records in the plane, where a boundary can be seen."""

import numpy as np

from mlgauntlet import Data
from mlgauntlet.data.base import DataSource


class Gaussians(DataSource):
    """Two round classes, centred at (−1.5, 0) and (1.5, 0)."""

    records: int = 2000
    """In all."""
    variance: float = 0.6
    """Of each feature within a class."""

    def read(self):
        ids = np.arange(self.records)
        x = np.random.default_rng(0).normal(0, self.variance**0.5, (self.records, 2))
        x[:, 0] += np.where(ids % 2, 1.5, -1.5)
        return Data(x.astype(np.float32), ids % 2, ids, ("left", "right"))
