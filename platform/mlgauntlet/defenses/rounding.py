from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator

from mlgauntlet.core.defense import Defense, Deployment
from mlgauntlet.core.errors import SettingError


class Rounding(Defense):
    """Answer with few digits. The probabilities need no longer sum to one."""

    name: ClassVar[str] = "rounding"

    digits: int = Field(2, ge=1, le=8)
    """Decimal places."""
    step: float | None = Field(None, ge=1e-8, le=0.5)
    """Round to multiples of this, such as 0.05, in place of `digits`."""
    direction: Literal["nearest", "down"] = "nearest"
    """Shokri et al. round down."""

    @model_validator(mode="after")
    def _has_one_grid(self) -> Self:
        if self.step and "digits" in self.changed():
            raise SettingError("set `digits` or `step`, not both", "step")
        return self

    def outputs(self, log_probs: torch.Tensor, deployment: Deployment) -> torch.Tensor:
        # Through its logarithm 0.3 may come back a hair short, and must not fall to 0.2.
        lift = 0.5 if self.direction == "nearest" else 1e-12
        steps = 1 / self.step if self.step else 10.0**self.digits
        return (log_probs.exp() * steps + lift).floor().div(steps).clamp(max=1).log()
