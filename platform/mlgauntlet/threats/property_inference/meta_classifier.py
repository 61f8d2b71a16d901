from typing import ClassVar

import numpy as np

from mlgauntlet.core.job import Array
from mlgauntlet.threats.property_inference.attack import PropertyAttack, Shadows, logarithms


class MetaClassifier(PropertyAttack):
    """Logistic regression that learns the ratio from the shadows' answers to all the probes."""

    name: ClassVar[str] = "meta-classifier"

    def score(self, shadows: Shadows, answers: Array) -> Array:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        own, victims = (
            logarithms(each).reshape(len(each), -1) for each in (shadows.answers, answers)
        )
        judge = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        return np.asarray(judge.fit(own, shadows.is_second).decision_function(victims))
