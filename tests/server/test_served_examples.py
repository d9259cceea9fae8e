"""The examples give their right results when they are served. The support desk's own tests serve it."""

import runpy
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

from legato.knowledge import Knowledge
from legato.server import create_app
from legato.testing import ScriptedModel, call, override
from tests.knowledge.conftest import WordEmbedder
from tests.support import ROOT, missing

EXAMPLES = ROOT / "examples"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("legato.knowledge.Knowledge", partial(Knowledge, embedder=WordEmbedder()))

    def load(name, module=None):
        monkeypatch.syspath_prepend(EXAMPLES / name)
        return SimpleNamespace(**runpy.run_path(str(EXAMPLES / name / f"{module or name}.py")))

    return load


def client_of(*agents, workflows=()):
    app = create_app(agents, workflows=workflows, token="token")
    return TestClient(app, base_url="http://localhost", headers={"authorization": "Bearer token"})


def ask(agent, replies):
    with override(ScriptedModel(replies)), client_of(agent) as client:
        return client.post(f"/api/agents/{agent.name}/generate", json={"messages": "Go."}).raise_for_status().json()


def quote_the_tool(request):
    return request.messages[-1].tool_results[0].text


def test_text_to_sql_mends_its_query(load):
    example = load("text_to_sql")
    with closing(sqlite3.connect("sales.db")) as connection:
        connection.executescript((EXAMPLES / "text_to_sql" / "sales.sql").read_text())
    wrong, right = (f"SELECT name FROM customers WHERE {column} = 'NO'" for column in ("land", "country"))
    reply = ask(example.agent, [{"object": {"explanation": "", "sql": sql}} for sql in (wrong, right)])
    assert reply["object"]["sql"] == right


def test_document_qa_finds_its_documents(load):
    reply = ask(load("document_qa").agent, [call("search_documents", query="express price"), quote_the_tool])
    assert "£11.00" in reply["text"]


def test_research_searches_its_library(load):
    def research(request):
        if results := request.messages[-1].tool_results:
            return {"object": {"topic": "diesel", "summary": results[0].output[0]["text"], "sources": []}}
        return call("search_library", words=["diesel"])

    replies = [{"object": {"topics": ["diesel"]}}, research, research, lambda request: request.messages[-1].text]
    with override(ScriptedModel(replies)), client_of(workflows=[load("research").flow]) as client:
        client.post("/api/workflows/research/start-async?runId=r", json={"inputData": "Vans?"}).raise_for_status()
        reply = client.post("/api/workflows/research/resume-async?runId=r", json={"resumeData": {"approved": True}})
    assert "41 euros" in reply.json()["result"]


@pytest.mark.slow
def test_the_coding_agent_runs_the_projects_tests(load, tmp_path, monkeypatch):
    if not shutil.which("bwrap"):
        missing("bubblewrap")
    project = shutil.copytree(EXAMPLES / "coding_agent" / "sample", tmp_path / "project")
    monkeypatch.setenv("PROJECT", str(project))
    agent = load("coding_agent", "served").agent
    assert "FAILED" in ask(agent, [call("execute_command", command="python3 check.py"), quote_the_tool])["text"]
