"""Holds a query attack to its budget."""

import torch
from torch import Tensor

from mlgauntlet.core.oracle import Oracle
from mlgauntlet.threats.evasion.attack import Ask


def budgeted(oracle: Oracle, records: int, budget: int) -> Ask:
    spent = torch.zeros(records, dtype=torch.int64, device="cpu")

    def ask(rows: Tensor, points: Tensor) -> Tensor:
        if rows.shape != points.shape[:1]:
            raise ValueError(f"{len(points)} queries were charged to {rows.numel()} records")
        if spent.add_(rows.bincount(minlength=records)).max() > budget:
            raise ValueError(f"the attack went over its budget of {budget} queries a record")
        answers = oracle.query(points)
        return answers.masked_fill(oracle.refusals[-1][:, None], torch.nan)

    return ask
