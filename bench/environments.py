"""Each contender's own environments, and the processes that run in them."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent
ENVS = Path(os.environ.get("BENCH_ENVS", Path(tempfile.gettempdir(), "legato-bench"))).resolve()
CONTENDERS = tomllib.loads((HERE / "contenders.toml").read_text())
CERTIFICATE = ENVS / "authority.pem"
NODE_PACKAGES = ["@mastra/core@1.85.0", "zod@4", "@ai-sdk/openai@1", "openai-v2@npm:@ai-sdk/openai@2"]
NODE = os.environ.get("BENCH_NODE", "node")
CHILD_ENV = {  # an allow-list: no keys, proxies or exporter settings reach a contender
    **{name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ},
    "AGNO_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "MASTRA_TELEMETRY_DISABLED": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


def is_node(name: str) -> bool:
    return "node" in CONTENDERS[name]


def can_run(name: str) -> bool:
    return not is_node(name) or shutil.which(NODE) is not None


def set_up(name: str) -> None:
    """Install Legato anew, and any other contender once."""
    if is_node(name):
        _install_mastra()
    elif name == "legato" or not (ENVS / name / "ready").exists():
        _install(name, PROJECT)


def set_up_baseline(revision: str) -> None:
    """Install Legato as it was at a git revision."""
    archive = subprocess.run(["git", "archive", revision], cwd=PROJECT, check=True, stdout=subprocess.PIPE)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        _install("baseline", Path(folder))


def _install(name: str, project: Path) -> None:
    contender = CONTENDERS[name]
    _make_environment(ENVS / name, contender["pip"], project)
    if "pip_for_features" in contender:
        _make_environment(ENVS / f"{name}_full", contender["pip"] + contender["pip_for_features"], project)
    (ENVS / name / "ready").touch()


def _make_environment(folder: Path, packages: list[str], project: Path) -> None:
    subprocess.run(["uv", "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
    install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", folder / "bin" / "python"]
    subprocess.run([*install, "--refresh-package", "legato", *packages], cwd=project, check=True)


def _install_mastra() -> None:
    folder = ENVS / "mastra"
    if (folder / "node_modules").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["npm", "install", "--silent", "--legacy-peer-deps", "--prefix", folder, *NODE_PACKAGES], check=True)


def spawn(argv: list[str | Path], cwd: Path = HERE, **env: str) -> subprocess.Popen[str]:
    """As a context manager, this closes the child's stdin, which ends the child, and waits for it."""
    return subprocess.Popen(
        argv, cwd=cwd, env=CHILD_ENV | env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def start_worker(name: str, *, trusts_the_mock: bool = False, with_features: bool = False) -> subprocess.Popen[str]:
    """A cold start loads the usual certificates, so only the workers that need the mock's certificate get it."""
    contender = CONTENDERS[name]
    env = {}
    if trusts_the_mock:
        env = {"SSL_CERT_FILE": str(CERTIFICATE), "NODE_EXTRA_CA_CERTS": str(CERTIFICATE)}
    if is_node(name):
        source = (HERE / "drivers" / "mastra.mjs").read_text()
        return spawn([NODE, "--input-type=module", "-e", source, contender["node"]], ENVS / "mastra", **env)
    folder = ENVS / name
    if with_features and "pip_for_features" in contender:
        folder = ENVS / f"{name}_full"
    return spawn([folder / "bin" / "python", "worker.py", contender.get("driver", name)], **env)


def installed(name: str) -> dict[str, object]:
    """The distributions of a plain install."""
    site = next((ENVS / name).glob("lib/*/site-packages"))
    versions = sorted(found.stem for found in site.glob("*.dist-info"))
    return {"dists": len(versions), "versions": versions}
