"""One attack at each radius in turn. What it fools at one radius counts for all larger ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mlgauntlet.core.job import Array
from mlgauntlet.perturb.regions import Region
from mlgauntlet.threats.evasion.attack import Perturbed, Scene
from mlgauntlet.threats.evasion.judge import Judge

SURE_LEAD = 1e-3
"""Far more than a logit changes with the batch that its record is in."""
EXAMPLES = 6


class Curve(NamedTuple):
    right: Array
    """`[1 + radii, targets]`, beginning with no attack."""
    notes: list[list[str]]
    """For each radius."""
    examples: list[tuple[Tensor, int, Tensor]]
    """A few origins, the position of the first radius that fooled each, and the point that did."""


def trace(
    perturb: Callable[[Scene], Perturbed],
    judge: Judge,
    regions: Sequence[Region],
    batch: int,
    lead: float,
    generator: torch.Generator,
    device: torch.device,
) -> Curve:
    targets, clean = judge.targets, judge.right()
    right = clean.repeat(1 + len(regions), 1)
    notes: dict[int, set[str]] = defaultdict(set)
    examples: list[tuple[Tensor, int, Tensor]] = []
    for rows in clean.nonzero()[:, 0].split(batch):
        origins = points = targets.inputs(rows.numpy())
        for at, region in enumerate(regions):
            if not len(rows):
                break
            # The attack gets copies, so that it cannot move what it is measured against.
            given = [each.to(device, copy=True) for each in (origins, targets.labels[rows], points)]
            found = perturb(Scene(given[0], given[1], region, given[2], lead, generator))
            points = _lawful(found.points, origins, region)
            judge.submit(rows, points)
            withstood = judge.right()[rows]
            right[1 + at :, rows[~withstood]] = False
            notes[at].add(found.note)
            shown = (~withstood).nonzero()[:EXAMPLES, 0]
            if sum(each[1] == at for each in examples) < EXAMPLES:
                examples += [(origins[each].clone(), at, points[each].clone()) for each in shown]
            rows, origins, points = rows[withstood], origins[withstood], points[withstood]
    return Curve(right.numpy(), [sorted(notes[at] - {""}) for at in range(len(regions))], examples)


def _lawful(points: Tensor, origins: Tensor, region: Region) -> Tensor:
    if points.shape != origins.shape:
        shapes = f"{tuple(origins.shape)}, not {tuple(points.shape)}"
        raise ValueError(f"the attack must return points of shape {shapes}")
    points = points.detach().to(origins, copy=True)
    if outside := int((~region.holds(points, origins)).sum()):
        raise ValueError(
            f"the attack took {outside} of {len(points)} records beyond the radius "
            f"{region.radius:g} or out of the data's domain"
        )
    return region.saved(points, origins)
