"""Builds the jars with Maven, and puts them in the package. All else is in pyproject.toml."""

import shutil
import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent


class BuildWithJars(build_py):  # type: ignore[misc]
    def run(self) -> None:
        if not (ROOT / "pom.xml").is_file():
            raise SystemExit("The jars are built from Muster's whole checkout. Run `pip install ./python` in that.")
        flags = ["--quiet", "-Dquick", "-Dmaven.test.skip", "--projects", "integrations/python", "--also-make"]
        subprocess.run([ROOT / "bin/mvn", *flags, "package"], check=True)
        jars = HERE / "src/muster/jars"
        for stale in jars, Path(self.build_lib) / "muster":
            shutil.rmtree(stale, ignore_errors=True)
        # Hazelcast, which only one kind of rendezvous needs, is larger than all the rest.
        shutil.copytree(ROOT / "launcher/target/lib", jars, ignore=shutil.ignore_patterns("*hazelcast*"))
        shutil.copy(ROOT / "launcher/target/muster-launcher.jar", jars)
        shutil.copy(ROOT / "integrations/python/target/muster-python.jar", jars)
        super().run()


setup(cmdclass={"build_py": BuildWithJars})
