"""The `muster` command, which is the Java launcher."""

import os
import sys

from muster import _installation
from muster._errors import MusterError


def main() -> None:
    try:
        java = _installation.java_home() / "bin/java"
        class_path = os.pathsep.join(_installation.jars())
    except MusterError as error:
        sys.exit(f"muster: {error}")
    options = list(_installation.JAVA_OPTIONS)
    if sys.argv[1:3] != ["store", "serve"]:  # The other commands do little work, and favour a quick start.
        options += ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    os.environ.setdefault("MUSTER_PYTHON", sys.executable)
    os.execv(java, [str(java), *options, "-cp", class_path, "io.muster.launcher.Muster", *sys.argv[1:]])


if __name__ == "__main__":
    main()
