"""OpenTelemetry spans. Nothing of OpenTelemetry is imported until a call turns them on."""

from legato._checks import check_type, parse_keys
from legato.run.config.options import Telemetry
from legato.run.contracts.runtime import Runtime


def with_telemetry(runtime: Runtime, option: object) -> Runtime:
    """`runtime`, traced if the `telemetry` option says so."""
    settings = parse_keys("telemetry", option, Telemetry.__annotations__)
    for name, value in settings.items():
        check_type(name, value, *((str, "a string") if name == "function_id" else (bool, "True or False")))
    if not settings.pop("is_enabled", False):
        return runtime
    from legato.telemetry.spans import Traced

    return Traced(runtime.inner if isinstance(runtime, Traced) else runtime, **settings)
