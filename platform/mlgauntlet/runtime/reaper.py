"""Clears up after a Ray node whose owner is killed. Ray's own agents would stay for a minute."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def reaping(scratch: Path) -> Iterator[None]:
    """Watches over this process's descendants that name the node's folder, and their children."""
    pids = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(str(scratch) in part for part in child.cmdline()):
                pids += [str(each.pid) for each in (child, *child.children())]
    command = [sys.executable, "-P", "-m", __name__, str(scratch), *pids]
    # Ray ends this process's whole group when it dies, so the reaper needs a session of its own.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as reaper:
        try:
            yield
        finally:
            reaper.kill()


def _reap(scratch: str, *pids: str) -> None:
    processes = []
    for pid in pids:
        with suppress(psutil.Error):
            processes.append(psutil.Process(int(pid)))  # It will notice if the id is reused.
    sys.stdin.read()  # Until the owner is gone.
    for process in processes:
        with suppress(psutil.Error):
            processes += process.children()
            process.kill()
    psutil.wait_procs(processes, timeout=2)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _reap(*sys.argv[1:])
