"""Builds and starts the ranks of Muster, Open MPI and MPICH, each as it runs best."""

import functools
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
TARGET = HERE / "target"
MUSTER = str(ROOT / "bin" / "muster")
TEST_CLASSES = str(ROOT / "tests" / "target" / "test-classes")

# `benchmarks/compare` runs this Python from the folder that `benchmarks/peers` installs.
PEERS = Path(sys.executable).parent.parent
MPIS = {"openmpi": PEERS, "mpich": PEERS / "mpich"}

# By default malloc gives large blocks back to the kernel, and MPI then pays page faults in every call.
KEEP_MEMORY = ["env", "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4000000000"]


def build(*options: str) -> None:
    """Builds Muster and the classes of its tests."""
    subprocess.run([ROOT / "bin" / "mvn", "--quiet", "-Dquick", "-DskipTests", *options, "package"], check=True)


@functools.cache
def compile_driver(mpi: str, source: str, *flags: str) -> str:
    """Compiles a driver for this processor, and returns the program."""
    prefix = MPIS[mpi]
    program = TARGET / "".join([mpi, "-", source, *flags])
    TARGET.mkdir(exist_ok=True)
    compiler = [os.environ.get("CC", "cc"), "-O3", "-march=native", "-Wall", "-Werror", *flags]
    linking = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
    subprocess.run([*compiler, HERE / f"{source}.c", *linking, "-o", program], check=True)
    return str(program)


def mpis_for(ranks: int) -> list[str]:
    """Returns the MPIs that are worth timing on this many ranks.

    MPICH never yields its core, so with more ranks than cores each step of a call takes a time slice.
    """
    return list(MPIS) if ranks <= len(os.sched_getaffinity(0)) else ["openmpi"]


def mpirun(mpi: str, ranks: int, transport: str = "auto") -> list[str]:
    """Returns the command that starts ranks on this host. The caller appends their program."""
    tcp = transport == "tcp"
    launcher = [str(MPIS[mpi] / "bin" / "mpiexec"), "-n", str(ranks)]
    if mpi == "openmpi":
        links = ["self,tcp", "--mca", "btl_tcp_if_include", "lo"] if tcp else ["self,sm"]
        flags = ["--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", *links]
        return [*KEEP_MEMORY, *launcher, *flags]
    settings = ["UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo", "MPIR_CVAR_NOLOCAL=1"] if tcp else ["UCX_TLS=self,sm"]
    flags = ["-launcher", "fork", "-hosts", "127.0.0.1", "-bind-to", "core"]
    return [*KEEP_MEMORY, *settings, *launcher, *flags]
