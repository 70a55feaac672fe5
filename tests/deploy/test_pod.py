"""Runs the pod that the API server admitted, from the Dockerfile's image, in a network that has only loopback.

Needs root, bubblewrap, curl, /usr/bin/python3 with venv, and o200k_base in TIKTOKEN_CACHE_DIR.
"""

import base64
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.deploy.cluster import running, wait_for
from tests.deploy.image import build
from tests.support.talk import request_body

pytestmark = [pytest.mark.external, pytest.mark.timeout(900)]
PROVIDER_PORT = 9000


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    yield build(folder)
    shutil.rmtree(folder)


class Pod:
    """The kubelet's part."""

    def __init__(self, cluster, namespace, image, folder):
        self.spec = cluster.pods(namespace, 1)[0]["spec"]
        (self.container,) = self.spec["containers"]
        self.image, self.log, self._folder = image, folder / "log", folder
        self.environment = image.environment | {"HOME": "/"}
        for variable in self.container["env"]:
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                secret = cluster.get(namespace, "secret", source["name"])["data"][source["key"]]
                variable["value"] = base64.b64decode(secret).decode()
            self.environment[variable["name"]] = variable["value"]
        security = self.spec["securityContext"]
        for volume in self.spec["volumes"]:
            (path := folder / volume["name"]).mkdir()
            os.chown(path, 0, security["fsGroup"])
            path.chmod(0o2770)
            if source := volume.get("configMap"):
                for name, text in cluster.get(namespace, "configmap", source["name"])["data"].items():
                    (path / name).write_text(text)
        user = (f"--reuid={security['runAsUser']}", f"--regid={security['runAsGroup']}", "--clear-groups")
        self._as_user = ("setpriv", *user, "--no-new-privs", "--inh-caps=-all", "--bounding-set=-all")

    @contextmanager
    def started(self):
        assert self.container["securityContext"]["readOnlyRootFilesystem"]
        command = [*self.image.sandbox("--ro-bind"), "--perms", "1777", "--tmpfs", "/dev/shm"]
        for mount in self.container["volumeMounts"]:
            self.image.path(mount["mountPath"]).mkdir(exist_ok=True)
            command += [
                "--ro-bind" if mount.get("readOnly") else "--bind",
                self._folder / mount["name"],
                mount["mountPath"],
            ]
        command += ["--unshare-net", "--unshare-pid", "--as-pid-1", *self._as_user, *self._with_environment()]
        command += [*self.image.declared["ENTRYPOINT"], *self.container["args"]]
        with running(*command, log=self.log) as self.sandbox:
            (self.process,) = wait_for(psutil.Process(self.sandbox.pid).children)
            try:
                wait_for(lambda: self.sandbox.poll() is not None or self.probe("startupProbe") == 200)
                assert self.sandbox.poll() is None, self.log.read_text()
                provider = self._beside(sys.executable, "-m", "proxy.simulator", str(PROVIDER_PORT))
                with running(*provider, log=self._folder / "provider.log"):
                    wait_for(lambda: self.ask(PROVIDER_PORT, "/v1/models")[0] == 200)
                    yield
            finally:
                if self.process.is_running():
                    self.process.kill()

    def ask(self, port, path, key=None, body=None):
        options = ["--silent", "--noproxy", "*", "--write-out", "%{http_code}"]
        options += ["--oauth2-bearer", key] if key else []
        options += ["--json", json.dumps(body)] if body else []
        command = self._beside("curl", *options, f"http://127.0.0.1:{port}{path}")
        output = subprocess.run(command, capture_output=True, text=True).stdout
        return int(output[-3:] or 0), output[:-3]

    def probe(self, name):
        get = self.container[name]["httpGet"]
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        return self.ask(ports[get["port"]], get["path"])[0]

    def execute(self, *command):
        inside = ("nsenter", f"--target={self.process.pid}", "--mount", "--net", "--pid", "--root", "--wd")
        words = [*inside, *self._as_user, *self._with_environment(), *command]
        return subprocess.run(words, capture_output=True, text=True)

    def _beside(self, *command):
        return ["nsenter", f"--target={self.process.pid}", "--net", *command]

    def _with_environment(self):
        return ["env", "-i", *map("=".join, self.environment.items())]


@pytest.mark.parametrize("workers", [1, 2])
def test_the_pod_serves_as_a_plain_user_on_a_read_only_root(cluster, namespace, image, tmp_path, workers):
    cluster.run("kubectl", "create", "secret", "generic", "provider", "-n", namespace, "--from-literal=api-key=sk-1\n")
    upstream = {"upstream": f"http://127.0.0.1:{PROVIDER_PORT}/v1", "upstreamKey": {"secret": "provider"}}
    cluster.install(namespace, upstream | {"workers": workers, "settings": {"badge": {"mode": "always"}}})
    pod, body = Pod(cluster, namespace, image, tmp_path), request_body("chat", stream=True)
    admin = pod.environment["EFFORTGATE_ADMIN_KEY"]
    with pod.started():
        assert image.declared["USER"] == f"{pod.process.uids().effective}:{pod.process.gids().effective}"
        assert "CapEff:\t0000000000000000" in Path(f"/proc/{pod.process.pid}/status").read_text()
        assert "Read-only" in pod.execute("touch", "/opt/effortgate/x").stderr
        assert (pod.probe("readinessProbe"), pod.probe("livenessProbe")) == (200, 200)
        assert [pod.ask(8484, path)[0] for path in ("/v1/models", "/metrics")] == [401, 401]
        assert [pod.ask(9464, path)[0] for path in ("/v1/models", "/metrics")] == [404, 200]
        assert pod.ask(8484, "/metrics", admin)[0] == 200
        assert "<form" in pod.ask(8484, "/console/sign-in")[1]
        key = pod.execute("effortgate", "keys", "create", "agent", "--budget", "50").stdout.strip()
        status, reply = pod.ask(8484, "/auto/v1/chat/completions", key, body)
        assert (status, "[effortgate: " in reply, reply.endswith("[DONE]\n\n")) == (200, True, True)
        pod.process.kill()
    with pod.started():  # on the same volume
        assert json.loads(pod.execute("effortgate", "report", "--all", "--json").stdout)["totals"]["calls"] == 1
        assert pod.ask(8484, "/v1/chat/completions", key, body)[0] == 200
        doctor = pod.execute("effortgate", "doctor")
        assert doctor.returncode == 0, doctor.stdout + doctor.stderr
        tokenizer = "import tiktoken; print(tiktoken.get_encoding('o200k_base').n_vocab)"
        assert int(pod.execute("python", "-c", tokenizer).stdout) > 200_000
        pod.process.terminate()
        assert pod.sandbox.wait(30) == 0
    log = pod.log.read_text()
    assert [secret for secret in ("Traceback", admin, key, "token=") if secret in log] == []
