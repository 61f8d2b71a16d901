"""The saved state of a pack's trainings. It is of use only to the very same pack."""

import functools
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import torch

from mlgauntlet.core.checkpoint import Name, Slot, open_slot
from mlgauntlet.core.errors import DamagedArtifactError
from mlgauntlet.core.job import Artifact, Job
from mlgauntlet.core.keys import digest
from mlgauntlet.runtime.preemption import Stop
from mlgauntlet.runtime.store import Store

EVERY_SECONDS = 300


class Checkpoints:
    def __init__(self, jobs: Sequence[Job], store: Store, device: torch.device, stop: Stop) -> None:
        self.keys, self.store, self.stop = [job.key for job in jobs], store, stop
        self.pack = digest([self.keys, device.type])
        self.period = float(os.environ.get("GAUNTLET_CHECKPOINT_SECONDS") or EVERY_SECONDS)
        self.exist = False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = open_slot.set(self._slot)
        try:
            yield
        finally:
            open_slot.reset(token)

    def drop(self) -> None:
        if self.exist:
            self.store.drop_checkpoints(self.pack)

    @functools.cached_property
    def were_saved(self) -> bool:
        self.exist |= self.store.has_checkpoints(self.pack)
        return self.exist

    @contextmanager
    def _slot(self, name: Name) -> Iterator[Slot]:
        with self.stop.patiently():
            yield _Slot(self, functools.cache(name))


class _Slot:
    def __init__(self, owner: Checkpoints, name: Name) -> None:
        self.owner, self.name, self.saved_at = owner, name, time.monotonic()

    def load(self) -> Artifact | None:
        with suppress(FileNotFoundError, DamagedArtifactError):
            if self.owner.were_saved:
                return self.owner.store.read_checkpoint(self.owner.pack, self.name())
        return None

    def is_due(self) -> bool:
        return self.owner.stop.requested or time.monotonic() - self.saved_at > self.owner.period

    def save(self, state: Artifact) -> None:
        owner = self.owner
        owner.store.write_checkpoint(owner.pack, owner.keys, self.name(), state)
        owner.exist, self.saved_at = True, time.monotonic()
        owner.stop.check()
