"""A real Slurm of two nodes that listens on loopback alone and lives in one folder."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil
from harness import wait_until

PATH = f"{os.environ['PATH']}:/usr/sbin"
CPUS = len(os.sched_getaffinity(0))
CONFIG = """\
ClusterName=loopback
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
# The tests count the jobs so far, so none may be forgotten.
MinJobAge=86400
GresTypes=gpu
NodeName=DEFAULT CPUs={cpus} RealMemory=4000
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} Features=old
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} Features=new\
 Gres=gpu:fake:1,gpu:fake-80gb:1
PartitionName=both Nodes=one,two Default=YES MaxTime=30
PartitionName=plain Nodes=one
PartitionName=gpu Nodes=two
"""


def why_unavailable():
    if not all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd")):
        return "needs the packages slurmctld, slurmd, slurm-client and munge"
    return None if os.geteuid() == 0 else "needs root to run slurmd"


@dataclass
class Slurm:
    env: dict
    daemons: list

    def call(self, *command):
        return subprocess.run(command, env=self.env, capture_output=True, text=True).stdout

    def jobs(self):
        """Every job so far, the oldest first."""
        lines = self.call("scontrol", "--oneliner", "show", "job").splitlines()
        return [
            dict(word.split("=", 1) for word in line.split() if "=" in word)
            for line in lines
            if line.startswith("JobId")
        ]

    def addresses(self):
        sockets = (c for d in self.daemons for c in psutil.Process(d.pid).net_connections())
        return {c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN}


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def _write_files(folder):
    folder.chmod(0o755)
    config = CONFIG.format(folder=folder, ports=_free_ports(3), cpus=CPUS)
    (folder / "slurm.conf").write_text(config)
    # Slurm hands out any device file as a GPU.
    (folder / "gres.conf").write_text(
        "NodeName=two Name=gpu Type=fake File=/dev/null\n"
        "NodeName=two Name=gpu Type=fake-80gb File=/dev/zero\n"
    )
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    # The executor drops SLURM_CONF before its inner srun.
    (folder / "bin").mkdir()
    srun = f'#!/bin/sh\nSLURM_CONF={folder}/slurm.conf exec {shutil.which("srun")} "$@"\n'
    (folder / "bin/srun").write_text(srun)
    (folder / "bin/srun").chmod(0o755)


def _as_localhost():
    """The daemons listen on the address of the host's name, which need not be loopback."""
    prefix = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]
    works = shutil.which("unshare") and not subprocess.run([*prefix, "true"]).returncode
    return prefix if works else []


@contextlib.contextmanager
def running_slurm():
    with tempfile.TemporaryDirectory(prefix="slurm-") as name:
        folder = Path(name)
        _write_files(folder)
        env = {**os.environ, "SLURM_CONF": f"{folder}/slurm.conf", "PATH": f"{folder}/bin:{PATH}"}
        env["PYTHONPATH"] = str(Path(__file__).with_name("slurm_site"))
        slurm = Slurm(env, [])

        def start(*command):
            with (folder / "daemons.log").open("a") as log:
                slurm.daemons.append(
                    subprocess.Popen([*_as_localhost(), *command], env=env, stdout=log, stderr=log)
                )

        try:
            files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
            start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
            wait_until((folder / "munge.socket").exists, 30)
            start("slurmctld", "-D", "-c")
            for node in ("one", "two"):
                start("slurmd", "-D", "-N", node)
            states = ("sinfo", "--noheader", "--Node", "--partition=both", "--format=%t")
            wait_until(lambda: slurm.call(*states).split() == ["idle", "idle"], 60)
            yield slurm
        except AssertionError as error:
            raise AssertionError((folder / "daemons.log").read_text()[-4000:]) from error
        finally:
            if left := slurm.call("squeue", "--noheader", "--format=%i").split():
                slurm.call("scancel", *left)
                with contextlib.suppress(AssertionError):
                    wait_until(lambda: not slurm.call("squeue", "--noheader"), 40)
            for daemon in reversed(slurm.daemons):
                daemon.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    daemon.wait(10)
                daemon.kill()
                daemon.wait()
