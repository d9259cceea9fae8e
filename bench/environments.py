"""Each contender's own environment, and the processes that run in it."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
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
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


def set_up(name: str) -> None:
    """Install Legato anew, and any other contender once."""
    if "node" in CONTENDERS[name]:
        if not (ENVS / "mastra" / "node_modules").exists():
            (ENVS / "mastra").mkdir(parents=True, exist_ok=True)
            subprocess.run(
                ["npm", "install", "--silent", "--legacy-peer-deps", "--prefix", ENVS / "mastra", *NODE_PACKAGES],
                check=True,
            )
    elif name == "legato" or not (ENVS / name / "ready").exists():
        subprocess.run(["uv", "venv", "-q", "--clear", "--python", sys.executable, ENVS / name], check=True)
        install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", ENVS / name / "bin" / "python"]
        subprocess.run([*install, "--refresh-package", "legato", *CONTENDERS[name]["pip"]], cwd=HERE.parent, check=True)
        (ENVS / name / "ready").touch()


def can_run(name: str) -> bool:
    return "pip" in CONTENDERS[name] or bool(shutil.which(NODE))


def spawn(argv: list[str | Path], cwd: Path = HERE, **env: str) -> subprocess.Popen[str]:
    """As a context manager, this closes the child's stdin, which ends it, and waits for it."""
    return subprocess.Popen(
        argv, cwd=cwd, env=CHILD_ENV | env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def start_worker(name: str, *, trusts_the_mock: bool = False) -> subprocess.Popen[str]:
    """A cold start loads the usual certificates, so only workers that need the mock's are given it."""
    env = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(CERTIFICATE)) if trusts_the_mock else {}
    if mode := CONTENDERS[name].get("node"):
        source = (HERE / "drivers" / "mastra.mjs").read_text()
        return spawn([NODE, "--input-type=module", "-e", source, mode], ENVS / "mastra", **env)
    return spawn([ENVS / name / "bin" / "python", "worker.py", name], **env)


def installed(name: str) -> dict[str, object]:
    """The distributions of a plain install."""
    site = next((ENVS / name).glob("lib/*/site-packages"))
    extra = ("opentelemetry_sdk", "opentelemetry_semantic") if name == "legato" else ()
    versions = sorted(found.stem for found in site.glob("*.dist-info") if not found.name.startswith(extra))
    return {"dists": len(versions), "versions": versions}
