"""What the hidden column's correlations give away, with no model to ask."""

from dataclasses import dataclass

import numpy as np

from mlgauntlet.core.data import Data, Subset
from mlgauntlet.core.job import Array, Artifact, Context, Cost, Job
from mlgauntlet.core.keys import Indices
from mlgauntlet.threats.columns import Attribute


@dataclass(frozen=True, eq=False)
class Impute(Job):
    """Boosted trees learn the column on the `known` records, and guess it on the `records`.

    They read the other columns and the label, as the attacks do. No defense enters the key.
    """

    data: Data
    attribute: Attribute
    known: Subset
    records: Subset

    def cost(self) -> Cost:
        count = self.attribute.count
        seconds = 0.1 * count + 2e-7 * count * len(self.known) * self.data.shape[0]
        return Cost(seconds, disk=8 * count * len(self.records))

    def run(self, context: Context) -> Artifact:
        from sklearn.ensemble import HistGradientBoostingClassifier

        known, count = self.known.indices(), self.attribute.count
        values = self.attribute.values(self.data, known)
        trees = HistGradientBoostingClassifier(
            max_depth=4, l2_regularization=5, early_stopping=False, random_state=0
        ).fit(self._clues(known), values)
        seen = trees.classes_
        imputed = np.zeros((len(self.records), count))
        imputed[:, seen] = trees.predict_proba(self._clues(self.records.indices()))[:, : len(seen)]
        # A value that the attacker has never met is rare, not impossible.
        imputed = (len(known) * imputed + 1 / count) / (len(known) + 1)
        shares = (np.bincount(values, minlength=count) + 1) / (len(known) + count)
        return Artifact({"imputed": imputed, "shares": shares})

    def truth(self) -> Indices:
        return self.attribute.values(self.data, self.records.indices())

    def _clues(self, records: Indices) -> Array:
        labels = self.data.y[records, None] == np.arange(len(self.data.classes))
        return np.hstack([self.attribute.others(self.data, records), labels])
