import os
import shutil
import signal
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from legato import Memory
from legato.loop.contracts.runtime import Runtime, using
from tests.durable.shop import Shop
from tests.support import missing
from tests.support.postgres import Postgres
from tests.support.provider import Provider

os.environ["LEGATO_THREADS"] = "1"
# No test may find a real key or address.
for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL", "_AUTH_TOKEN"))]:
    del os.environ[name]
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUD_ML_", "ANTHROPIC_"))]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# A shell's background job ignores Ctrl-C, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=5_000)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "postgres" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def running_provider():
    return Provider()


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    yield running_provider
    assert not running_provider.refusals


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
async def new_memory(database_url):
    """Makes memories on one database, as separate processes would."""
    made = []
    yield lambda **options: made.append(Memory(database_url, **options)) or made[-1]
    for memory in made:
        await memory.aclose()


@pytest.fixture
def shop(provider, tmp_path, database_url):
    """A durable agent, on each kind of database."""
    return Shop(provider, tmp_path, database_url)


@pytest.fixture
def local_shop(provider, tmp_path):
    return Shop(provider, tmp_path, f"sqlite:///{tmp_path}/runs.db")


@pytest.fixture
def waits():
    """The waits before retries, which take no time."""
    seen = []

    class Instant(Runtime):
        async def sleep(self, seconds):
            seen.append(seconds)

    with using(Instant()):
        yield seen


@pytest.fixture(scope="session")
def save_as(tmp_path_factory):
    """Has LibreOffice open a file, and save it in another format."""
    if not shutil.which("soffice"):
        missing("LibreOffice")
    profile = tmp_path_factory.mktemp("profile")

    def convert(file, to):
        folder = tmp_path_factory.mktemp("saved")
        command = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless", "--convert-to", to, file]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        [saved] = folder.iterdir()
        return saved

    return convert
