"""Real Ray nodes and a real Slurm, in a network namespace that has nothing but loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from processes import GAUNTLET, marked, wait_until
from support import REPOSITORY

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
NodeName=first NodeHostname={host} NodeAddr=127.0.0.1 Port=7001 CPUs=1
NodeName=second NodeHostname={host} NodeAddr=127.0.0.1 Port=7002 CPUs=1
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Network:
    """Starts commands in the namespace. All that they start carries a mark to be found by."""

    def __init__(self, holder):
        self.enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self.environment = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.marks = set()

    def start(self, *command, mark="other", env=(), **options):
        self.marks.add(mark := f"{os.getpid()} {mark}")
        # Ray's processes would otherwise overwrite their environment with their title.
        own = {"TEST_MARK": mark, "SPT_NOENV": "1", **dict(env)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        command = [*self.enter, *map(str, command)]
        return subprocess.Popen(command, env=os.environ | self.environment | own, **pipes)

    def run(self, *command, **options):
        process = self.start(*command, **options)
        output = process.communicate(timeout=300)
        return subprocess.CompletedProcess(command, process.returncode, *output)

    def node(self, *arguments, prefix=(), **options):
        """The process of a Ray node, and the address of its cluster."""
        process = self.start(*prefix, *GAUNTLET, "node", *arguments, **options)
        line = process.stdout.readline()
        assert "Serving" in line, process.stderr.read()
        return process, line.split()[-1]

    def living(self, mark):
        return marked(f"{os.getpid()} {mark}")


@pytest.fixture(scope="module")
def network():
    if os.geteuid() or not all(map(shutil.which, ["unshare", "nsenter", "ip"])):
        pytest.skip("needs root, unshare, nsenter and ip, for a network of its own")
    # With 127.0.0.1 alone, getaddrinfo resolves nothing and Slurm cannot start.
    setup = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--net", "sh", "-c", setup], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no network namespace")
        yield (made := Network(holder))
        for process in (each for mark in made.marks for each in marked(mark)):
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture(autouse=True)
def plugins_beside_the_study(in_an_empty_folder):
    shutil.copy(REPOSITORY / "tests/runtime/plugins.py", "mylab.py")


@pytest.fixture(scope="module")
def slurm(network):
    if not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("needs Slurm and munge, which .ci/run installs")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        (key := Path(folder, "munge.key")).write_bytes(secrets.token_bytes(64))
        key.chmod(0o600)
        host = socket.gethostname().partition(".")[0]
        (conf := Path(folder, "slurm.conf")).write_text(SLURM_CONF.format(host=host, folder=folder))
        network.environment = {"SLURM_CONF": str(conf)}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "mark": "slurm"}
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        network.start("munged", "-F", "-f", f"--socket={folder}/munge.socket", *files, **quiet)
        wait_until(Path(folder, "munge.socket").exists)
        network.start("slurmctld", "-D", **quiet)
        for name in "first", "second":
            network.start("slurmd", "-D", "-N", name, **quiet)
        wait_until(lambda: network.run("sinfo", "-h", "-o", "%D %t").stdout == "2 idle\n", 60)
        yield network
