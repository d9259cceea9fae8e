"""OpenTelemetry spans. Nothing of OpenTelemetry is imported until a call turns them on."""
