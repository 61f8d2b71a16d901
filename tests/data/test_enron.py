import numpy as np
from scipy import io, sparse

from mlgauntlet.data.enron import Enron


def test_presence_turns_counts_into_bits(monkeypatch):
    counts, labels = sparse.csr_matrix([[0.0, 3], [1, 0]]), np.array([1, -1])
    io.savemat("e.mat", {"X_train": counts, "X_test": counts, "y_train": labels, "y_test": labels})
    monkeypatch.setattr("mlgauntlet.data.enron.fetch", lambda downloads: ["e.mat"])
    plain, bits = Enron().load(), Enron(presence=True).load()
    assert (plain.domain, plain.x.toarray().tolist()) == ("counts", [[0, 3], [1, 0]] * 2)
    assert (bits.domain, bits.x.toarray().tolist()) == ("bits", [[0, 1], [1, 0]] * 2)
