"""A real one-node SLURM on loopback, with its own config, ports, key and commands."""

import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

CLIENTS = [
    "sbatch",
    "srun",
    "squeue",
    "scancel",
    "sinfo",
    "scontrol",
    "sacct",
    "sacctmgr",
    "sshare",
]
CONF = """
ClusterName=dyadlab-test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={home}/munge.socket
SlurmUser=root
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
GresTypes=gpu
NodeName=node NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000 Gres=gpu:2
PartitionName=main Nodes=node Default=YES State=UP
"""


def obstacle():
    if missing := [p for p in ("slurmctld", "slurmd", "munged", *CLIENTS) if not shutil.which(p)]:
        return f"SLURM is not installed: no {missing[0]}"
    if os.geteuid():
        return "starting SLURM needs root"
    if os.environ.get("SLURM_CONF") or any(Path("/etc").glob("slurm*/slurm.conf")):
        return "this machine belongs to a real cluster"
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        return "SLURM listens at the host's name, which here is not loopback"
    return None


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def one_node():
    """Yield a folder of SLURM commands. They note their arguments in its file `calls`."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as daemons:
        home = Path(scratch)
        home.chmod(0o755)
        (home / "slurm.conf").write_text(CONF.format(home=home, ports=[_free_port(), _free_port()]))
        (home / "gres.conf").write_text(
            "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n"
        )  # stand-ins
        (home / "munge.key").write_bytes(os.urandom(64))
        (home / "munge.key").chmod(0o600)
        for folder in ("state", "spool", "bin"):
            (home / folder).mkdir()
        for name in CLIENTS:
            # Jobs don't inherit SLURM_CONF, so each command sets it itself.
            script = f'#!/bin/sh\necho {name} "$@" >> {home}/bin/calls\n'
            script += f'SLURM_CONF={home}/slurm.conf exec {shutil.which(name)} "$@"\n'
            (home / "bin" / name).write_text(script)
            (home / "bin" / name).chmod(0o755)

        def daemon(*command):
            with (home / f"{command[0]}.log").open("w") as log:
                environment = os.environ | {"SLURM_CONF": f"{home}/slurm.conf"}
                process = daemons.enter_context(
                    subprocess.Popen(command, env=environment, stdout=log, stderr=log)
                )
            daemons.callback(process.terminate)

        def wait(ready):
            deadline = time.monotonic() + 60
            while not ready():
                assert time.monotonic() < deadline, [
                    log.read_text()[-2000:] for log in home.glob("*.log")
                ]
                time.sleep(0.3)

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        daemon(
            "munged",
            "--foreground",
            "--force",
            *(f"--{option}={home}/munge.{end}" for option, end in files.items()),
        )
        wait((home / "munge.socket").exists)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D", "-N", "node")
        wait(lambda: b"idle" in subprocess.run([home / "bin/sinfo"], capture_output=True).stdout)
        daemons.callback(subprocess.run, [home / "bin/scancel", "--partition=main"])
        yield home / "bin"
