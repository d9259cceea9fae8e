"""One observer of a run, with OpenTelemetry spans and the run log as its exporters. This package is not public."""
