"""Where Java and the jars are, and which flags they need."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from muster._errors import MusterError

JAVA_OPTIONS = ["--enable-native-access=ALL-UNNAMED", "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED"]

_USUAL_HOMES = [
    "/usr/lib/jvm/*",
    "/usr/lib64/jvm/*",
    "/usr/java/*",
    "/opt/java/*",
    "/opt/*jdk*",
    "~/.sdkman/candidates/java/*",
    "~/.jdks/*",
    "/Library/Java/JavaVirtualMachines/*/Contents/Home",
    "/opt/homebrew/opt/openjdk*/libexec/openjdk.jdk/Contents/Home",
]


def jars() -> list[str]:
    found = sorted(str(jar) for jar in (Path(__file__).parent / "jars").glob("*.jar"))
    if not found:
        raise MusterError("This copy of the package has no jars. Install it with `pip install ./python`.")
    return found


def java_home() -> Path:
    for home in _candidates():
        release = home / "release"
        version = release.is_file() and re.search(rb'JAVA_VERSION="(\d+)', release.read_bytes())
        if version and int(version[1]) >= 25:
            return home
    raise MusterError(
        "Muster needs Java 25, and found none in JAVA_HOME, in this Python environment, on the PATH or in the usual"
        " folders. Install one with `conda install -c conda-forge openjdk=25` or your system's package"
        " openjdk-25-jre-headless, or set JAVA_HOME to one."
    )


def _candidates() -> Iterator[Path]:
    if given := os.environ.get("JAVA_HOME", "").strip():
        yield Path(given)
    for prefix in sys.prefix, sys.base_prefix:
        yield Path(prefix, "lib/jvm")  # Where conda-forge's package is, even if its environment is not activated.
    if on_path := shutil.which("java"):
        yield Path(on_path).resolve().parents[1]
    for pattern in _USUAL_HOMES:
        yield from map(Path, sorted(glob.glob(os.path.expanduser(pattern))))
