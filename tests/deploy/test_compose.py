"""Needs docker-compose, which reads the file without an engine, and promtool."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from proxy.settings import Sources
from tests.deploy.cluster import ROOT

pytestmark = pytest.mark.external
GIVEN = {"UPSTREAM": "openai", "ADMIN_KEY": "eg-" + "a" * 24, "POSTGRES_PASSWORD": "p@ss/#", "GRAFANA_PASSWORD": "b"}


def compose(variables):
    file = ("-f", ROOT / "deploy" / "compose" / "compose.yaml", "--env-file", os.devnull)
    command = ("docker-compose", *file, "config", "--format", "json")
    return subprocess.run(command, env={"PATH": os.environ["PATH"]} | variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    result = compose(GIVEN)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize("missing", GIVEN)
def test_nothing_starts_on_a_default_password_or_upstream(missing):
    assert f"Set {missing}" in compose(GIVEN | {missing: ""}).stderr


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service["volumes"] if mount["type"] == "bind"]
    assert {Path(mount["source"]).exists() for mount in mounts} == {True}


def test_prometheus_takes_its_files_and_scrapes_the_port_that_effortgate_opens(services, tmp_path, monkeypatch):
    for name, value in services["effortgate"]["environment"].items():
        monkeypatch.setenv(name, value)
    settings = Sources.read().settings()
    for mount in (mount for mount in services["prometheus"]["volumes"] if mount["type"] == "bind"):
        shutil.copy(mount["source"], tmp_path / Path(mount["target"]).name)
    subprocess.run(["promtool", "check", "config", tmp_path / "prometheus.yml"], check=True)
    assert f"effortgate:{settings.metrics_port}" in (tmp_path / "prometheus.yml").read_text()
    assert settings.upstreams["default"].api_key is None
