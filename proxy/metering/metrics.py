"""Prometheus metrics. A request only leaves a note; `flush` folds the notes into the counters.

With several workers, prometheus-client keeps each one's values in a shared folder, and any worker renders them all.
"""

import os
import re
import tempfile
from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest, multiprocess

from proxy.metering.instruments import Instruments
from proxy.metering.row import Row

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
MAX_MODELS = 40
MODEL_NAME = re.compile(r"[\w.:/@+-]{1,80}", re.ASCII)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._instruments = Instruments(self._registry)
        self._rows: list[Row] = []
        self._requests: Tally[tuple[str, int]] = Tally()
        self._event = cache(self._instruments.events.labels)
        self._models: set[str] = set()

    def observe(self, row: Row) -> None:
        self._rows.append(row)

    def count_request(self, protocol: str, status: int) -> None:
        self._requests[protocol, status] += 1

    def count_event(self, name: str) -> None:
        self._event(name).inc()

    def set_gauge(self, name: str, value: float) -> None:
        self._instruments.gauges[name].set(value)

    def flush(self) -> None:
        rows, self._rows = self._rows, []
        requests, self._requests = self._requests, Tally()
        for (protocol, status), count in requests.items():
            self._instruments.requests.labels(protocol, status).inc(count)
        alike: defaultdict[tuple[str, ...], list[Row]] = defaultdict(list)
        for row in rows:
            alike[self._model_label(row), row.kind, row.tier, row.outcome].append(row)
        for labels, group in alike.items():
            self._instruments.record(labels[0], group)

    def render(self) -> tuple[bytes, str]:
        """The body and content type of /metrics."""
        self.flush()
        folder = os.environ.get(SHARED_FOLDER)
        return generate_latest(_all_workers(folder) if folder else self._registry), CONTENT_TYPE_PLAIN_0_0_4

    def _model_label(self, row: Row) -> str:
        """Callers choose model names, so only those that an upstream has served get a label, and only so many."""
        if row.model in self._models:
            return row.model
        if row.outcome != "ok" or len(self._models) >= MAX_MODELS or not MODEL_NAME.fullmatch(row.model):
            return "other"
        self._models.add(row.model)
        return row.model


@contextmanager
def shared_between_workers() -> Iterator[None]:
    """Worker processes spawned inside this block add their metrics up."""
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # a mapped file on a full disk is fatal
    with tempfile.TemporaryDirectory(prefix="effortgate-metrics-", dir=in_memory) as folder:
        os.environ[SHARED_FOLDER] = folder
        try:
            yield
        finally:
            del os.environ[SHARED_FOLDER]


def _all_workers(folder: str) -> CollectorRegistry:
    """A dead worker's counts stay, so that counters never fall, and its gauges go."""
    for path in Path(folder).glob("gauge_live*.db"):
        try:
            os.kill(int(path.stem.rpartition("_")[2]), 0)
        except ProcessLookupError:
            path.unlink(missing_ok=True)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry, folder)  # type: ignore[no-untyped-call]
    return registry
