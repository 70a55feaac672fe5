"""Follows the Dockerfile without a container engine. Each stage is a folder, which bubblewrap makes the root.

This machine's /usr, read-only, stands in for the base image.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from proxy.metering.tokens import DATA_FILE, DATA_SHA256
from tests.deploy.cluster import ROOT

BASE_FILES = ("passwd", "group", "hosts", "resolv.conf", "ld.so.cache", "ssl/certs/ca-certificates.crt")
FOR_PIP = ("PIP_INDEX_URL", "PIP_CERT", "HTTPS_PROXY", "https_proxy")


class Stage:
    def __init__(self, root):
        self.root, self.directory, self.environment = root, "/", {"PATH": "/usr/bin"}
        self.declared = {}
        for name in ("usr", "proc", "dev", "tmp", "etc/ssl/certs"):
            (root / name).mkdir(parents=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        for name in BASE_FILES:
            shutil.copy(f"/etc/{name}", root / "etc" / name)

    def path(self, inside):
        return self.root / os.path.join(self.directory, inside).lstrip("/")

    def sandbox(self, bind):
        system = ("--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev", "--chdir", self.directory)
        return ["bwrap", "--die-with-parent", bind, self.root, "/", *system]

    def run(self, script):
        if folder := self.environment.get("TIKTOKEN_CACHE_DIR"):
            _supply_tokenizer(self.path(folder))
        environment = {name: os.environ[name] for name in FOR_PIP if name in os.environ} | self.environment
        subprocess.run([*self.sandbox("--bind"), "sh", "-c", script], env=environment, check=True)


def build(folder):
    """The last stage."""
    stages = []
    for line in (ROOT / "deploy" / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        verb, _, rest = line.partition(" ")
        if verb == "FROM":
            stages.append(stage := Stage(folder / (rest.partition(" AS ")[2] or "image")))
        elif verb == "WORKDIR":
            stage.directory = rest
            stage.path(".").mkdir()
        elif verb == "ENV":
            stage.environment |= dict(pair.split("=", 1) for pair in shlex.split(rest))
        elif verb == "COPY":
            _copy(stage, folder, *rest.split())
        elif verb == "RUN":
            stage.run(rest)
        elif verb not in ("", "#"):
            assert verb in ("USER", "VOLUME", "EXPOSE", "ENTRYPOINT", "CMD"), line
            stage.declared[verb] = json.loads(rest) if rest.startswith("[") else rest
    return stages[-1]


def _copy(stage, folder, *words):
    *sources, target = words
    origin = folder / sources.pop(0).removeprefix("--from=") if sources[0].startswith("--from=") else ROOT
    for source in sources:
        assert origin != ROOT or f"!{source}" in (ROOT / ".dockerignore").read_text().split()
        if (path := origin / source.lstrip("/")).is_dir():
            ignored = shutil.ignore_patterns("__pycache__") if origin == ROOT else None
            shutil.copytree(path, stage.path(target), symlinks=True, ignore=ignored)
        else:
            shutil.copy(path, stage.path(target))


def _supply_tokenizer(folder):
    """tiktoken downloads nothing when it finds a sound copy, and tests do not reach the internet."""
    data = Path(os.environ["TIKTOKEN_CACHE_DIR"], DATA_FILE).read_bytes()
    assert hashlib.sha256(data).hexdigest() == DATA_SHA256
    if folder.parent.exists():
        folder.mkdir(exist_ok=True)
        (folder / DATA_FILE).write_bytes(data)
