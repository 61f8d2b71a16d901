"""Crafting the queries on the attacker's boxes, and sending them to a part of the zoo."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import nn

from mlgauntlet.core.data import Data, Subset, dense
from mlgauntlet.core.defense import Defense
from mlgauntlet.core.job import Array, Artifact, Context, Cost
from mlgauntlet.metrics.intervals import exactly, rate
from mlgauntlet.threats.base import figures
from mlgauntlet.threats.pictures import gallery
from mlgauntlet.threats.reverse_engineering.attack import Lab, ReverseEngineeringAttack
from mlgauntlet.threats.reverse_engineering.roster import OnBoxes
from mlgauntlet.threats.reverse_engineering.zoo import served
from mlgauntlet.training.fit import Fit

STRENGTHS = [0.7**step for step in range(12)]
"""The shares of a crafted change that a disguise tries to keep, before it gives up all."""
MOST_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Queries(OnBoxes):
    """Its artifact has `images`, and the `honest` ones that they were made from."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def data(self) -> Data:
        return self.roster.boxes[0][0].recipe.data

    def images(self, context: Context) -> tuple[torch.Tensor, torch.Tensor]:
        arrays = context.read(self).arrays
        return torch.from_numpy(arrays["honest"]), torch.from_numpy(arrays["images"])

    def as_sent(self, images: torch.Tensor) -> torch.Tensor:
        """Where the records are bytes, so is a query."""
        is_bytes = self.data.x.dtype == np.uint8
        return images.mul(255).round().div(255) if is_bytes else images


@dataclass(frozen=True, eq=False)
class Craft(Queries):
    """It sees raw outputs, so all defenses of outputs share it."""

    attack: ReverseEngineeringAttack
    starts: Subset
    seed: int

    def __len__(self) -> int:
        return len(self.starts)

    def cost(self) -> Cost:
        passes = getattr(self.attack, "crafting_epochs", 0)
        return Cost(0.01 + self.asking(2 * passes * len(self)), disk=10**4 * len(self))

    def run(self, context: Context) -> Artifact:
        @cache
        def network(fit: Fit) -> nn.Module:
            return fit.network(context).requires_grad_(False)

        values = torch.from_numpy(numbered(self.roster.attributes(context))).to(context.device)
        boxes = self.roster.kept(context)
        lab = Lab(lambda: [list(map(network, box)) for box in boxes], values, self.seed)
        honest = dense(self.data.inputs(self.starts.indices()))
        images = self.attack.craft(lab, honest.to(context.device, copy=True)).detach().cpu()
        if images.shape != honest.shape or not ((images >= 0) & (images <= 1)).all():
            raise ValueError(
                f"{self.attack.title} must craft {len(honest)} images of {self.data.shape}, "
                "with pixels in [0, 1]"
            )
        return Artifact({"honest": honest.numpy(), "images": self.as_sent(images).numpy()})


@dataclass(frozen=True, eq=False)
class Disguise(Queries):
    """Fades each crafted image into its honest one, until the attacker's own monitors pass it."""

    crafted: Craft
    watching: tuple[Defense, ...]

    def __len__(self) -> int:
        return len(self.crafted)

    def cost(self) -> Cost:
        return Cost(5, disk=10**4 * len(self))

    def run(self, context: Context) -> Artifact:
        honest, crafted = self.crafted.images(context)
        of_each_split = {box[0].members.key: served(box) for box in self.roster.kept(context)}
        images, unsettled = honest.clone(), (crafted != honest).flatten(1).any(1)
        for strength in STRENGTHS:
            if not unsettled.any():
                break
            faded, passes = self.as_sent(honest.lerp(crafted, strength)), unsettled.clone()
            for box in of_each_split.values():
                oracle = box.oracle(context, self.watching)
                oracle.query(faded)
                passes &= ~oracle.refusals[-1]
            images[passes] = faded[passes]
            unsettled &= ~passes
        return Artifact({"honest": honest.numpy(), "images": images.numpy()})


@dataclass(frozen=True, eq=False)
class Ask(OnBoxes):
    """Sends the queries to each kept box, through an Oracle of its own."""

    queries: Queries
    defenses: tuple[Defense, ...]

    metrics = ("queries", "refused_rate")

    def cost(self) -> Cost:
        answers = len(self.roster.boxes) * len(self.queries) * len(self.queries.data.classes)
        return Cost(self.asking(len(self.queries)), disk=8 * answers)

    def run(self, context: Context) -> Artifact:
        honest, images = self.queries.images(context)
        answers, refusals, most = [], [], 0
        for box in self.roster.kept(context):
            oracle = served(box).oracle(context, self.defenses)
            answers.append(oracle.query(images))
            refusals.append(torch.cat(oracle.refusals))
            most = max(most, oracle.queries)
        refused = torch.stack(refusals)[:, None].numpy()
        found = exactly(most, len(refused)), rate(refused, np.ones_like(refused))
        pairs = [list(each[:MOST_SHOWN].numpy()) for each in (honest, images)]
        numbers = [str(at + 1) for at in range(len(pairs[0]))]
        shown = gallery("the first queries, under the honest images they began as", numbers, pairs)
        estimates = dict(zip(self.metrics, found, strict=True))
        facts = figures(estimates, pictures=[] if images.equal(honest) else [shown]).facts
        return Artifact({"answers": torch.stack(answers).numpy()}, facts)

    def answers(self, context: Context) -> torch.Tensor:
        return torch.from_numpy(context.read(self).arrays["answers"])


def numbered(attributes: Array) -> Array:
    """Each value's position among the sorted values of its column."""
    return np.stack([np.unique(each, return_inverse=True)[1] for each in attributes.T], 1)
