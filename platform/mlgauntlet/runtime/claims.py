"""Keeps processes that share a store's folder from running the same job at once.

A claim is a lock on one byte of a file, so it ends with its process, however that ends.
"""

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mlgauntlet.core.job import Job
from mlgauntlet.runtime.store import Store

_HELD_BY_ANOTHER = (errno.EACCES, errno.EAGAIN)


@contextmanager
def claiming(store: Store) -> Iterator[Callable[[Job], bool]]:
    """Yields what tries to claim a job. Where files cannot be locked, every try succeeds."""
    if not store.folder or sys.platform == "win32":
        yield lambda job: True
        return
    with (store.folder / "claims.lock").open("ab") as file:
        yield lambda job: _lock(file.fileno(), int(job.key[:15], 16)) not in _HELD_BY_ANOTHER


def can_claim(store: Store) -> bool:
    if not store.folder or sys.platform == "win32":
        return False
    with (store.folder / "claims.lock").open("ab") as file:
        return _lock(file.fileno(), 0) in (None, *_HELD_BY_ANOTHER)


def _lock(descriptor: int, position: int) -> int | None:
    """The error's number, if any."""
    import fcntl

    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, position)
    except OSError as error:
        return error.errno
    return None
