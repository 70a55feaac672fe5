"""Needs etcd, kube-apiserver, kube-controller-manager, kubectl, helm and openssl."""

import json
import tomllib

import pytest

from proxy.settings import Settings
from tests.deploy.cluster import CHART, LEAST, ROOT

pytestmark = [pytest.mark.external, pytest.mark.timeout(300)]
POSTGRES = {"databaseUrl": {"secret": "database"}}
EVERYTHING = POSTGRES | {
    "image": {"repository": "registry.example/effortgate", "tag": "1", "pullSecrets": [{"name": "pull"}]},
    "upstreamKey": {"secret": "provider"},
    "adminKey": {"secret": "admin"},
    "settings": {"limits": {"max_body": 2**27}, "prices": {"my.model": {"input": 0.5, "output": 2}}},
    "env": [{"name": "SSL_CERT_FILE", "value": "/ca/ca.crt"}],
    "envFrom": [{"secretRef": {"name": "more"}}],
    "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    "persistence": {"storageClass": "fast"},
    "podLabels": {"team": "a"},
    "nodeSelector": {"pool": "a"},
    "tolerations": [{"operator": "Exists"}],
    "autoscaling": {"enabled": True},
    "service": {"type": "LoadBalancer", "annotations": {"team": "a"}},
    "ingress": {"enabled": True, "className": "nginx", "host": "gate.example", "tlsSecret": "tls"},
    "networkPolicy": {"clients": [{"podSelector": {}}], "egress": [{"ports": [{"port": 443}]}]},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "alerts": {"enabled": True},
    "dashboards": {"enabled": True},
}


@pytest.fixture
def operator_kinds(cluster):
    """Stand-ins for the Prometheus Operator's two kinds, which take any `spec`."""
    spec = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    for kind in ("ServiceMonitor", "PrometheusRule"):
        names, group = {"kind": kind, "plural": f"{kind.lower()}s"}, "monitoring.coreos.com"
        versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{names['plural']}.{group}"},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions},
        }
        cluster.create(definition)
    cluster.run("kubectl", "wait", "--for=condition=established", "crd", "--all")


def test_by_default_there_is_one_replica_on_a_volume_and_an_upgrade_keeps_its_admin_key(cluster, namespace):
    cluster.install(namespace, {})
    (pod,) = cluster.pods(namespace, 1)
    assert cluster.get(namespace, "pvc", "data-effortgate-0")["spec"]["resources"]["requests"] == {"storage": "5Gi"}
    assert pod["spec"]["terminationGracePeriodSeconds"] > Settings().limits.drain_seconds + 5
    key = cluster.get(namespace, "secret", "effortgate-admin")["data"]
    cluster.install(namespace, {"settings": {"effort": {"ceiling": "high"}}})
    assert cluster.get(namespace, "secret", "effortgate-admin")["data"] == key
    template = cluster.get(namespace, "statefulset", "effortgate")["spec"]["template"]
    assert template["metadata"]["annotations"] != pod["metadata"]["annotations"]  # so the pods are replaced


def test_replicas_on_postgresql_need_no_volume(cluster, namespace):
    cluster.install(namespace, POSTGRES | {"replicas": 3, "persistence": {"enabled": False}})
    cluster.pods(namespace, 3)
    assert cluster.get(namespace, "pvc")["items"] == []
    assert cluster.get(namespace, "pdb", "effortgate")["spec"]["maxUnavailable"] == 1


def test_every_option_installs_together(cluster, namespace, operator_kinds):
    cluster.install(namespace, EVERYTHING)
    cluster.pods(namespace, 1)
    cluster.get(namespace, "hpa,pdb,ingress,networkpolicy", "effortgate")
    file = tomllib.loads(cluster.get(namespace, "configmap", "effortgate")["data"]["effortgate.toml"])
    assert Settings(**file) == Settings(**EVERYTHING["settings"])

    monitor = cluster.get(namespace, "servicemonitor", "effortgate")["spec"]
    selector = ",".join(map("=".join, monitor["selector"]["matchLabels"].items()))
    (scraped,) = cluster.get(namespace, "services", "-l", selector)["items"]
    assert (scraped["spec"]["clusterIP"], scraped["spec"]["ports"][0]["name"]) == (
        "None",
        monitor["endpoints"][0]["port"],
    )
    rules = cluster.get(namespace, "prometheusrule", "effortgate")["spec"]["groups"][0]["rules"]
    assert len(rules) == (ROOT / "grafana" / "alerts.yaml").read_text().count("- alert:")
    dashboards = {f"effortgate-{path.name}": path.read_text() for path in ROOT.glob("grafana/dashboards/*.json")}
    assert cluster.get(namespace, "configmap", "effortgate-dashboards")["data"] == dashboards


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "cannot share SQLite"),
        ({"autoscaling": {"enabled": True}}, "cannot share SQLite"),
        ({"persistence": {"enabled": False}}, "would lose the ledger"),
        ({"upstream": ""}, "Set upstream"),
        ({"image": {}}, "Set image.repository"),
        ({"ingress": {"enabled": True}}, "Set ingress.host"),
        ({"settings": {"verifier": {"api_key": "sk-1"}}}, "may not hold api_key"),
        ({"replicaCount": 2}, "replicaCount"),
    ],
)
def test_the_chart_refuses(cluster, values, message):
    result = cluster.attempt("helm", "template", CHART, "-f", "-", given=LEAST | values)
    assert (result.returncode, message in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("security", "message"), [({"runAsUser": 0}, "violate PodSecurity"), ({"runAsUsr": 1}, "runAsUsr")]
)
def test_these_checks_would_notice_a_root_user_or_a_misspelt_field(cluster, namespace, security, message):
    with pytest.raises(AssertionError, match=message):
        cluster.install(namespace, {"podSecurityContext": security})


def test_the_chart_has_the_products_version(cluster):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    manifest = cluster.run("helm", "template", CHART, "-f", "-", given=json.dumps(LEAST))
    assert f'image: "registry.example/effortgate:{version}"' in manifest
