"""Real balancers for the tests, each fetched once and installed nowhere."""

import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.lab.runtime import built_once
from orchestrator.lab.system import run

SMG = "smg==1.13.0"
_DEBIAN = ("nginx-light", "haproxy")


def smg_venv():
    def build(venv):
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/python", "-m", "pip", "install", "--quiet", SMG], check=True)

    return built_once("smg", [SMG], build)


def debian_balancers():
    def build(folder):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "lists/partial").mkdir(parents=True)
            Path(scratch, "archives/partial").mkdir(parents=True)
            apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
            apt += ["-oAPT::Sandbox::User=root", "-oDebug::NoLocking=1"]
            run(*apt, "update")
            run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", "nginx", *_DEBIAN)
            for package in Path(scratch, "archives").glob("*.deb"):
                run("dpkg", "--extract", package, folder)

    return built_once("balancers", [run("dpkg-query", "--show", "libc6"), *_DEBIAN], build)
