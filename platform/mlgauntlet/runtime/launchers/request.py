"""What `gauntlet submit` asks of a cluster."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from mlgauntlet.core.errors import InputError


@dataclass(frozen=True)
class Request:
    name: str
    """The study's, which may be any text."""
    study: Path
    options: tuple[str, ...]
    """Further arguments of `gauntlet run`, each as `--option=value`."""
    nodes: int = 1
    cpus: int = 4
    """For each node, as are the GPUs and the memory."""
    gpus: int = 0
    memory_gib: int | None = None
    minutes: int | None = None


def hand_in(command: list[str], text: str) -> str:
    """Pipe the text to a cluster's own client, and return what that prints."""
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    except FileNotFoundError:
        raise InputError(f"{command[0]} is not installed here; --dry-run prints the job") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"{command[0]} gave no answer; see whether the job is queued") from None
    if done.returncode:
        raise InputError(f"{command[0]} refused the job: {done.stderr.strip()}")
    return done.stdout.strip()
