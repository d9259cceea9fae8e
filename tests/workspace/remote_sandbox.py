"""A second sandbox: a service in another process, and the adapter that reaches it over a socket.

python remote_sandbox.py SOCKET starts the service. It shares no code with Legato.
"""

import asyncio
import json
import shutil
import sys
import tempfile
from contextlib import asynccontextmanager, suppress

ISOLATE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]


async def serve(reader, writer):
    """Run one command. The end of the client's input cancels it."""
    request = json.loads(await reader.readline())
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(request["root"], f"{scratch}/root") if request["read_only"] else request["root"]
        process = await asyncio.create_subprocess_exec(
            *ISOLATE,
            *["sh", "-c", request["command"]],
            cwd=root,
            env={"PATH": "/usr/bin:/bin", **request["env"]},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )

        async def kill_on_request():
            await reader.read()
            with suppress(ProcessLookupError):
                process.kill()

        killer = asyncio.create_task(kill_on_request())
        while chunk := await process.stdout.read(8192):
            writer.write(f"output {chunk.hex()}\n".encode())
        writer.write(f"exit {await process.wait()}\n".encode())
        killer.cancel()
    writer.close()


class RemoteSandbox:
    def __init__(self, address):
        self.address = address
        self.sessions = []

    @asynccontextmanager
    async def open(self, root, *, env, read_only):
        session = RemoteSession(self.address, {"root": str(root), "env": dict(env), "read_only": read_only})
        self.sessions.append(session)
        yield session
        session.is_closed = True


class RemoteSession:
    def __init__(self, address, settings):
        self.address = address
        self.settings = settings
        self.is_closed = False

    async def run(self, command, on_output):
        reader, writer = await asyncio.open_unix_connection(self.address)
        writer.write(json.dumps({**self.settings, "command": command}).encode() + b"\n")
        try:
            async for line in reader:
                kind, value = line.decode().split()
                if kind == "exit":
                    return int(value)
                on_output(bytes.fromhex(value))
            raise ConnectionError("The service went away.")
        except asyncio.CancelledError:
            writer.write_eof()
            await reader.read()
            raise
        finally:
            writer.close()


async def main():
    server = await asyncio.start_unix_server(serve, sys.argv[1])
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
