import httpx2
import pytest

from tests.support.serving import serving, shop


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("LEGATO_SECRET", "the secret of the tests")


@pytest.fixture
def serve(provider, tmp_path, request):
    def serve(app=None, **options):
        app, refunds = (app, None) if app else shop(provider, tmp_path, **options)
        served = (context := serving(app)).__enter__()
        request.addfinalizer(lambda: context.__exit__(None, None, None))
        client = httpx2.Client(base_url=served.url, trust_env=False, timeout=30)
        request.addfinalizer(client.close)
        client.served, client.refunds = served, refunds
        return client

    return serve
