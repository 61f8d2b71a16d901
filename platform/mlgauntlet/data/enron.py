from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import io, sparse

from mlgauntlet.core.data import Data
from mlgauntlet.data.base import DataSource
from mlgauntlet.data.download import Download, fetch


class Enron(DataSource):
    """5,172 e-mails as counts of 5,116 words (Metsis et al.). The last 1,035 are the test set."""

    name: ClassVar[str] = "enron"
    downloads = (
        Download(
            "https://github.com/hoonose/sever/raw/c51762258e17d36fdbb92b597cb9803a309c8cd1"
            "/svm/data/enron_data.mat",
            "enron",
            "sha256:6e75481bb537d9adf419ecb74f8827aeed19486d4eaedd3a1b17a424f456dc24",
        ),
    )

    presence: bool = False
    """Hold only whether each word occurs, as a bit."""

    def read(self) -> Data:
        parts = io.loadmat(fetch(self.downloads)[0])
        counts = sparse.csr_array(sparse.vstack([parts["X_train"], parts["X_test"]]), dtype="f4")
        is_spam = np.concatenate([parts["y_train"], parts["y_test"]]).ravel() > 0
        labels = is_spam.astype(np.int64)
        data = Data(counts, labels, np.arange(len(labels)), ("ham", "spam"), "counts")
        return replace(data, x=counts.sign(), domain="bits") if self.presence else data
