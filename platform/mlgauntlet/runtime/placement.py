"""Where a study's jobs are to run."""

from dataclasses import dataclass

from mlgauntlet.core.errors import InputError

SLURM = "slurm"


@dataclass(frozen=True)
class Placement:
    ray: bool = True
    workers: int | None = None
    address: str | None = None
    """Of a Ray cluster to join, or `slurm` to start one on the nodes of this allocation."""
    nodes: int = 1
    """How many nodes that cluster must have before work begins."""
    gpu_share: float | None = None
    """The part of a GPU that each worker takes. By default a whole one, if there are any."""
    task: tuple[int, int] | None = None
    """This process's number, from 1, and how many share the study through its store."""

    def __post_init__(self) -> None:
        if not self.ray and (self.address or self.gpu_share):
            raise InputError("an address and a GPU share are for Ray, which is turned off")
        if self.nodes > 1 and self.address in (None, SLURM):
            raise InputError("a number of nodes to wait for needs the address of a Ray cluster")
        if self.gpu_share is not None and not 0.01 <= self.gpu_share <= 1:
            raise InputError(f"a worker's share of a GPU is from 0.01 to 1, not {self.gpu_share}")
        if self.task and not 1 <= self.task[0] <= self.task[1]:
            raise InputError(f"there is no task {self.task[0]} of {self.task[1]}")
        if self.task and self.ray:
            raise InputError("a task of an array runs without Ray")
