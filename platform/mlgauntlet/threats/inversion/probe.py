"""A black-box attacker's handle: the Oracle's answers, up to a budget."""

import torch

from mlgauntlet.core.data import VALUES_PER_CHUNK
from mlgauntlet.core.oracle import Oracle
from mlgauntlet.threats.inversion.dense_start import DenseStart


class Probe:
    """Answers are log-probabilities `[queries, classes]`, each counted and defended.

    Given the model's `start`, it works out the logits of `around` without forming the images. That
    is the server's own saving: the attacker gets the same answers, and pays for as many.
    """

    def __init__(self, oracle: Oracle, budget: int, start: DenseStart | None = None) -> None:
        self._oracle, self._budget, self._start = oracle, budget, start

    def at(self, images: torch.Tensor) -> torch.Tensor:
        self._afford(len(images))
        return self._oracle.query(images)

    @torch.no_grad()
    def around(self, image: torch.Tensor, nudge: float) -> torch.Tensor:
        """For the image with each pixel in turn raised by `nudge`."""
        self._afford(image.numel())
        flat, answers = image.flatten(), []
        if start := self._start:
            units = start.weight @ flat.to(start.weight) + start.bias
            for columns in start.weight.T.split(max(1, VALUES_PER_CHUNK // len(units))):
                logits = start.rest(units.add(columns, alpha=nudge))
                answers.append(self._oracle.release(logits.cpu().contiguous()))
        else:
            for pixels in torch.arange(len(flat)).split(max(1, VALUES_PER_CHUNK // len(flat))):
                nudged = flat.repeat(len(pixels), 1)
                nudged[torch.arange(len(pixels)), pixels] += nudge
                answers.append(self._oracle.query(nudged.view(-1, *image.shape)))
        return torch.cat(answers)

    def _afford(self, queries: int) -> None:
        if self._oracle.queries + queries > self._budget:
            raise ValueError(f"the attack went over its budget of {self._budget:,} queries")
