"""A real control plane on loopback: etcd, the API server, and the controller that makes a StatefulSet's pods."""

import json
import os
import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.chaos.machines import free_port

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "helm" / "effortgate"
LEAST = {"image": {"repository": "registry.example/effortgate"}, "upstream": "openai"}


def wait_for(find, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return found


class Cluster:
    def __init__(self, folder):
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "config")}

    def attempt(self, *command, given=None):
        given = given if isinstance(given, str | None) else json.dumps(given)
        return subprocess.run(command, input=given, env=self._environment, capture_output=True, text=True)

    def run(self, *command, given=None):
        result = self.attempt(*command, given=given)
        assert (result.returncode, "Warning" in result.stderr) == (0, False), result.stderr
        return result.stdout

    def get(self, namespace, *what):
        return json.loads(self.run("kubectl", "get", "-n", namespace, "-o", "json", *what))

    def restricted_namespace(self):
        name = f"test-{secrets.token_hex(4)}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        self.run("kubectl", "create", "serviceaccount", "default", "-n", name)
        return name

    def create(self, document):
        self.run("kubectl", "create", "-f", "-", given=document)

    def install(self, namespace, values):
        """First as a dry run, since kubectl can ask the server for strict validation."""
        chart = ("effortgate", CHART, "-n", namespace, "-f", "-")
        manifest = self.run("helm", "template", *chart, given=LEAST | values)
        strict = ("--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "--warnings-as-errors")
        self.run("kubectl", "apply", *strict, "-f", "-", given=manifest)
        self.run("helm", "upgrade", "--install", *chart, given=LEAST | values)

    def pods(self, namespace, count):
        """The restricted level has admitted these."""
        return wait_for(lambda: pods if len(pods := self.get(namespace, "pods")["items"]) == count else None)


@contextmanager
def running(*command, log):
    with log.open("ab") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def control_plane(folder):
    cluster, token, port = Cluster(folder), secrets.token_hex(), free_port()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster.run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    (folder / "config").touch(0o600)
    (folder / "config").write_text(
        json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test"} | config)
    )
    with ExitStack() as stack:

        def start(program, **flags):
            words = (f"--{name.replace('_', '-')}={value}" for name, value in flags.items())
            stack.enter_context(running(program, *words, log=folder / f"{program}.log"))

        start(
            "etcd", data_dir=folder / "etcd", listen_client_urls=etcd, advertise_client_urls=etcd, listen_peer_urls=peer
        )
        start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=port,
            cert_dir=folder,
            endpoint_reconciler_type="none",
            authorization_mode="RBAC",
            token_auth_file=folder / "tokens.csv",
            service_account_issuer="effortgate-tests",
            service_account_key_file=folder / "accounts.key",
            service_account_signing_key_file=folder / "accounts.key",
        )
        wait_for(lambda: cluster.attempt("kubectl", "get", "--raw=/readyz").returncode == 0)
        controller = {"controllers": "statefulset", "leader_elect": "false", "secure_port": 0}
        start("kube-controller-manager", kubeconfig=folder / "config", **controller)
        yield cluster
