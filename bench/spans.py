"""Recording OpenTelemetry spans in memory, for the contenders that use OpenTelemetry."""

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider


class _Collector(SpanProcessor):
    def __init__(self, spans: list[ReadableSpan]) -> None:
        self._spans = spans

    def on_end(self, span: ReadableSpan) -> None:
        self._spans.append(span)


def collect_spans() -> list[ReadableSpan]:
    """Set the process's tracer provider. Gives the list to which each span is added as it ends."""
    spans: list[ReadableSpan] = []
    provider = TracerProvider()
    provider.add_span_processor(_Collector(spans))
    trace.set_tracer_provider(provider)
    return spans
