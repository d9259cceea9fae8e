"""Token servers on loopback. No test here lets a library look for default credentials."""

import json
import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
import trustme


@pytest.fixture(autouse=True)
def no_default_credentials(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUD_ML_", "ANTHROPIC_VERTEX_")):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, str(tmp_path / name))  # the unique paths also keep tests from sharing tokens
    monkeypatch.setenv("AZURE_CONFIG_DIR", str(tmp_path))
    lookups = []

    def refuse(*args, **options):
        lookups.append(args)
        raise AssertionError("a library was asked for default credentials")

    monkeypatch.setattr("botocore.credentials.CredentialResolver.load_credentials", refuse)
    monkeypatch.setattr("google.auth.default", refuse)
    monkeypatch.setattr("azure.identity.DefaultAzureCredential", refuse)
    yield
    assert not lookups


class TokenServer(ThreadingHTTPServer):
    """An OAuth server over TLS, as Google and Entra run it. Its tokens are access-token-1, access-token-2, ..."""

    def __init__(self, authority, ca_file):
        super().__init__(("127.0.0.1", 0), TokenHandler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.ca_file = ca_file
        self.requests = []
        self.refuses = False
        self.may_answer = threading.Event()
        self.may_answer.set()


class TokenHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        base = f"{self.server.url}/tenant"
        self.answer(200, {"token_endpoint": f"{base}/token", "authorization_endpoint": base, "issuer": f"{base}/v2.0"})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        self.server.requests.append(form)
        token = f"access-token-{len(self.server.requests)}"
        self.server.may_answer.wait(20)
        if self.server.refuses:
            self.answer(400, {"error": "invalid_grant", "error_description": f"The grant is revoked: {form}"})
        else:
            self.answer(200, {"access_token": token, "expires_in": 3600, "token_type": "Bearer"})

    def answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def token_server(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with TokenServer(authority, str(tmp_path / "ca.pem")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture(scope="session")
def private_key():
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@pytest.fixture
def service_account(token_server, private_key):
    from google.oauth2.service_account import Credentials

    return Credentials.from_service_account_info(
        {
            "client_email": "robot@shop.iam.gserviceaccount.com",
            "private_key": private_key.decode(),
            "project_id": "shop",
            "token_uri": f"{token_server.url}/token",
        }
    )


@pytest.fixture
def entra(token_server):
    from azure.identity import ClientSecretCredential

    with ClientSecretCredential(
        "tenant",
        "client",
        "Abc8Q~clientSecret0123456789abcdefghijkl",
        authority=token_server.url,
        disable_instance_discovery=True,
        connection_verify=token_server.ca_file,
    ) as credential:
        yield credential
