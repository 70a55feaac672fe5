"""Needs promtool, and Grafana's Foundation SDK, whose models are generated from Grafana's schema."""

import enum
import json
import subprocess
import typing
from pathlib import Path

import pytest

pytestmark = pytest.mark.external
GRAFANA = Path(__file__).parents[2] / "grafana"


def parsed(document):
    from grafana_foundation_sdk.cog.plugins import register_default_plugins
    from grafana_foundation_sdk.models.dashboard import Dashboard

    register_default_plugins()
    return Dashboard.from_json(document)


def fits(value, hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Union:
        return any(fits(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    if isinstance(hint, enum.EnumType):
        return value in [member.value for member in hint]
    return isinstance(value, (int, float) if hint is float else origin or hint)


def faults(written, model, path=""):
    """The SDK drops unknown fields and checks no types, so compare what it read with what was written."""
    if hasattr(model, "to_json"):
        for name, hint in typing.get_type_hints(type(model)).items():
            if not fits(getattr(model, name), hint):
                yield f"{path}.{name} is not {hint}"
        model = model.to_json()
    if isinstance(written, dict):
        for key, value in written.items():
            if key in model:
                yield from faults(value, model[key], f"{path}.{key}")
            elif value is not None:
                yield f"{path}.{key} is unknown"
    elif isinstance(written, list):
        for index, (item, read) in enumerate(zip(written, model, strict=True)):
            yield from faults(item, read, f"{path}[{index}]")


def dashboard(name):
    return json.loads((GRAFANA / "dashboards" / f"{name}.json").read_text())


@pytest.mark.parametrize("name", ["traffic", "spend", "verification"])
def test_the_dashboard_fits_grafanas_schema(name):
    document = dashboard(name)
    model = parsed(document)
    assert list(faults(document, model)) == []
    for panel in model.panels:  # what the SDK does not know, it would pass through unchecked
        assert type(panel.options).__module__.endswith(panel.type_val)
        assert all(type(target).__module__.endswith("prometheus") for target in panel.targets)


def test_the_schema_check_finds_wrong_names_types_and_values():
    document = dashboard("traffic")
    panel = document["panels"][-1]
    panel["targets"][0]["exprs"] = "up"
    panel["gridPos"]["w"] = "wide"
    panel["fieldConfig"]["defaults"]["custom"]["drawStyle"] = "lines"
    assert len(list(faults(document, parsed(document)))) == 3


@pytest.mark.parametrize("command", ["check rules alerts.yaml", "test rules alerts.test.yaml"])
def test_promtool_accepts_the_alerts(command):
    result = subprocess.run(["promtool", *command.split()], cwd=GRAFANA, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
