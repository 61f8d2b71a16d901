"""How a long training reaches the store from deep inside a learner, to save and resume."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Protocol

from mlgauntlet.core.job import Artifact


class Slot(Protocol):
    """Holds the latest state of one training."""

    def load(self) -> Artifact | None: ...

    def is_due(self) -> bool:
        """Cheap enough to ask after every step."""

    def save(self, state: Artifact) -> None:
        """Raises `Preempted` once it has saved, if the study is to end."""


Name = Callable[[], str]
"""Tells the trainings of one pack apart. It is called only if needed, since it hashes the data."""

open_slot: ContextVar[Callable[[Name], AbstractContextManager[Slot | None]]] = ContextVar(
    "open_slot", default=lambda name: nullcontext()
)
"""The runtime sets it for each pack. Outside a study nothing is saved."""
