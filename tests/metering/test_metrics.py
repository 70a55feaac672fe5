import os
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from proxy.metering.metrics import MAX_MODELS, Metrics, shared_between_workers
from tests.support.metering import call, record, routed, summary

WORKER = """
import sys
from proxy.metering.metrics import Metrics
from proxy.metering.row import Row
metrics = Metrics()
metrics.observe(Row(id="", at=0, request_id="", caller="", session="", model="m", overhead_ms=1))
metrics.count_request("chat", 200)
metrics.set_gauge("in_flight", 3)
metrics.set_gauge("database_up", int(sys.argv[1]))
metrics.flush()
print(flush=True)
for _ in sys.stdin:
    print(metrics.render()[0].decode() + "END", flush=True)
"""


def value(text, name, **labels):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    found = [each for each in samples if each.name == f"effortgate_{name}" and labels.items() <= each.labels.items()]
    assert found, name
    return sum(each.value for each in found)


def rendered(rows):
    metrics = Metrics()
    for row in rows:
        metrics.observe(row)
    return metrics.render()[0].decode()


def test_rows_add_up_across_flushes():
    metrics = Metrics()
    for _ in range(2):
        metrics.observe(call(cached_tokens=60, cache_write_tokens=10, reasoning_tokens=4, missed_tokens=5, miss_cost=2))
        metrics.observe(call(kind="draft", cost=None, verdict="rejected", verdict_score=0.25, first_token_ms=300))
        metrics.count_request("chat", 200)
        metrics.count_event("clamped")
        metrics.flush()
    text = metrics.render()[0].decode()
    types = ("input", "cached", "cache_write", "output", "reasoning")
    assert [value(text, "tokens_total", kind="answer", type=name) for name in types] == [60, 120, 20, 12, 8]
    assert value(text, "cost_usd_total") == pytest.approx(0.0022)
    assert value(text, "cache_miss_cost_usd_total") == 4
    assert value(text, "unpriced_calls_total") == value(text, "verdicts_total", verdict="rejected") == 2
    assert value(text, "requests_total", status="200") == value(text, "events_total", event="clamped") == 2
    assert [value(text, "first_token_seconds_bucket", le=edge) for edge in ("0.25", "0.5")] == [0, 2]


def test_callers_cannot_grow_the_set_of_labels():
    failed = [call(model=f"sk-secret-{number}", outcome="error") for number in range(100)]
    served = [call(model=f"model-{number}") for number in range(100)]
    text = rendered([*failed, call(model='a"\n'), *served])
    assert "sk-secret" not in text
    assert value(text, "calls_total", model="other") == 201 - MAX_MODELS


def test_negative_figures_from_an_upstream_break_nothing():
    assert value(rendered([call(cost=-1, cached_tokens=500)]), "cost_usd_total") == 0


async def test_the_savings_counters_agree_with_the_report(database, settings):
    rows = [
        routed(*choice, output_tokens=300, reasoning_tokens=200) for choice in [("low", "low"), ("max", "high")] * 6
    ]
    await record(database, settings, rows)
    text, effort = rendered(rows), summary(database).savings.effort
    for bound in ("low", "high"):
        net = value(text, "effort_saved_usd_total", bound=bound) - value(text, "effort_added_usd_total", bound=bound)
        assert net == pytest.approx(getattr(effort, bound))


def test_any_worker_renders_all_and_a_dead_one_keeps_its_counts_but_not_its_gauges():
    def scrape(worker):
        print(file=worker.stdin, flush=True)
        text = "".join(iter(worker.stdout.readline, "END\n"))
        return [value(text, name) for name in ("requests_total", "overhead_seconds_count", "in_flight", "database_up")]

    def start(database_up):
        command = [sys.executable, "-c", WORKER, database_up]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with shared_between_workers(), start("1") as first, start("0") as second:
        first.stdout.readline(), second.stdout.readline()
        assert scrape(first) == scrape(second) == [2, 2, 6, 0]
        second.kill()
        second.wait()
        assert scrape(first) == [2, 2, 3, 1]
    assert "PROMETHEUS_MULTIPROC_DIR" not in os.environ
