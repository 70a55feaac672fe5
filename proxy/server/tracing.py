"""One OpenTelemetry span for each upstream call, by the GenAI conventions. The usual OTEL_* variables say where to."""

from proxy.errors import SettingsError
from proxy.metering.row import Row

try:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    raise SettingsError('Tracing needs its libraries: install effortgate with the "otel" extra') from None


class Tracing:
    def __init__(self) -> None:
        resource = Resource.create({"service.name": "effortgate"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("effortgate")

    def record(self, row: Row, provider: str | None, traceparent: str) -> None:
        attributes: dict[str, str | int] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider or row.upstream,
            "gen_ai.request.model": row.model,
            "gen_ai.conversation.id": row.session,
            "gen_ai.usage.input_tokens": row.input_tokens,
            "gen_ai.usage.cache_read.input_tokens": row.cached_tokens,
            "gen_ai.usage.output_tokens": row.output_tokens,
            **{
                f"effortgate.{name}": getattr(row, name) for name in ("request_id", "kind", "tier", "effort", "verdict")
            },
        }
        parent = TraceContextTextMapPropagator().extract({"traceparent": traceparent})
        began = int(row.at * 1e9)
        span = self._tracer.start_span(f"chat {row.model}", parent, trace.SpanKind.CLIENT, attributes, start_time=began)
        if row.outcome != "ok":
            span.set_attribute("error.type", str(row.status) if row.status >= 400 else row.outcome)
            span.set_status(trace.StatusCode.ERROR)
        span.end(began + int(row.latency_ms * 1e6))

    def close(self) -> None:
        self._provider.shutdown()
