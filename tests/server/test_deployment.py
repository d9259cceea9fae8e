"""The recipes for gunicorn and Celery, with the real programs. Both fork after the agent has been used."""

import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest

from tests.support import python
from tests.support.serving import run

pytestmark = pytest.mark.slow

AGENT = """
from legato import Agent, Memory, get_model
agent = Agent(name="shop", model=get_model("vllm/x", base_url={model!r}), memory=Memory({database!r}))
agent.generate_sync("Before the fork.", memory={{"thread": "t", "resource": "ada"}})
"""
TASKS = """
from celery import Celery
celery = Celery(broker="sqla+sqlite:///broker.db", backend="db+sqlite:///results.db")

@celery.task(name="answer")
def answer(text, thread, resource):
    return agent.generate_sync(text, memory={"thread": thread, "resource": resource}).text
"""


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *arguments], **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)


def test_gunicorn_with_a_preloaded_application(provider, database_url, tmp_path):
    pytest.importorskip("gunicorn")
    provider.otherwise = "ok"
    source = AGENT.format(model=provider.url, database=database_url)
    (tmp_path / "app.py").write_text(f"{source}from legato.server import create_app\napp = create_app(agent)")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers", "2", "--worker-class", "uvicorn_worker.UvicornWorker"]
        options += ["--bind", f"fd://{listener.fileno()}"]
        with running("gunicorn", "app:app", *options, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx2.Client(base_url=url, trust_env=False, timeout=90, headers={"connection": "close"}) as client:
                for _ in range(6):
                    assert run(client, memory={"thread": "t", "resource": "ada"}).json()["text"] == "ok"
                assert client.get("/api/memory/threads/t/messages").json()["total"] == 14
    assert server.returncode == 0


def test_celery_with_forked_workers(provider, database_url, tmp_path):
    pytest.importorskip("celery")
    provider.otherwise = "ok"
    (tmp_path / "app.py").write_text(AGENT.format(model=provider.url, database=database_url) + TASKS)
    (tmp_path / "tasks.py").write_text(TASKS)
    send = "from tasks import answer\nsent = [answer.delay('hi', 't', 'ada') for _ in range(4)]\n"
    ids = python(send + "[each.state for each in sent]\nprint(*sent)", strict=False, cwd=tmp_path).stdout.split()
    with running("celery", "--app", "app", "worker", "--concurrency", "2", cwd=tmp_path):
        wait = "import sys, tasks\nprint(*[tasks.celery.AsyncResult(id).get(90) for id in sys.argv[1:]])"
        done = python(wait, *ids, strict=False, cwd=tmp_path)
    assert done.stdout.split() == ["ok"] * 4, done.stderr
