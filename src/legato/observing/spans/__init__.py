"""OpenTelemetry spans. Nothing of OpenTelemetry is imported until a call turns them on."""

from legato.loop.config.plan import TelemetryPlan
from legato.loop.contracts.runtime import Runtime


def with_telemetry(runtime: Runtime, settings: TelemetryPlan) -> Runtime:
    """`runtime`, traced if the settings say so. A sub-agent's own settings replace its parent's."""
    if not settings.is_enabled:
        return runtime
    from legato.observing.spans.exporter import Traced

    return Traced(runtime.inner if isinstance(runtime, Traced) else runtime, settings)
