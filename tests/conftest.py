import os

import pytest
from hypothesis import HealthCheck, settings
from provider import Provider

from legato.run.runtime import Runtime
from legato.testing.override import using

os.environ["LEGATO_THREADS"] = "1"
# No test may find a real key or address.
for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL", "_AUTH_TOKEN"))]:
    del os.environ[name]
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=20_000)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def running_provider():
    return Provider()


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    yield running_provider
    assert not running_provider.refusals


@pytest.fixture
def waits():
    """The waits before retries, which take no time."""
    seen = []

    class Instant(Runtime):
        async def sleep(self, seconds):
            seen.append(seconds)

    with using(Instant()):
        yield seen
