from typing import ClassVar

import numpy as np

from mlgauntlet.core.job import Array
from mlgauntlet.threats.attribute_inference.attack import AttributeAttack, Evidence, Rehearsal

QUANTILES = (0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)


class Informed(AttributeAttack):
    """The imputer's prior, corrected by the model's confidence as far as a shadow bears that out.

    A plain product of the two would count twice what both have learnt of the population.
    """

    name: ClassVar[str] = "informed"
    adaptive: ClassVar[bool] = True

    def score(self, evidence: Evidence, rehearsal: Rehearsal | None) -> Array:
        from sklearn.linear_model import LogisticRegression

        assert rehearsal
        shadow, values = rehearsal
        is_true = values[:, None] == np.arange(len(shadow.shares))
        # Steps at quantiles, so that a defense that only rescales confidences changes nothing.
        steps = np.quantile(shadow.of_label[is_true], QUANTILES, method="higher")
        clues = _clues(shadow, steps)
        # Weights under which each true value outscores its rivals.
        leads = (clues[is_true][:, None] - clues)[~is_true]
        ranker = LogisticRegression(fit_intercept=False, max_iter=1000)
        ranker.fit(np.vstack([leads, -leads]), np.repeat([1, 0], len(leads)))
        scores: Array = _clues(evidence, steps) @ ranker.coef_[0]
        return scores


def _clues(evidence: Evidence, steps: Array) -> Array:
    """`[records, values, clues]`"""
    return np.dstack([np.log(evidence.imputed), evidence.of_label[..., None] >= steps])
