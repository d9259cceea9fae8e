"""A real Postgres for the tests, from the programs in $LEGATO_POSTGRES_BIN or on the PATH, and a real PgBouncer."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.types.string import TextLoader

from tests.support import missing

PGBOUNCER_SETTINGS = """
[databases]
* = host=127.0.0.1 port={server_port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {size}
server_round_robin = 1
"""


def wait_until_reachable(url, seconds=30):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return psycopg.connect(url).close()
        except psycopg.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self):
        found = shutil.which("initdb", path=os.environ.get("LEGATO_POSTGRES_BIN"))
        if not found:
            missing("Postgres with pgvector: set LEGATO_POSTGRES_BIN to the folder of its initdb")
        self.bin, self.folder, self.port = Path(found).parent, tempfile.mkdtemp(), free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.numbers = itertools.count()
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        with psycopg.connect(self.url("postgres")) as connection:
            if not connection.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchall():
                self.remove()
                missing("the pgvector extension")

    def run(self, program, *arguments):
        subprocess.run(
            [self.bin / program, *arguments], cwd=self.folder, user=self.user, check=True, capture_output=True
        )

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c fsync=off -c max_connections=300 -k {self.folder}"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def stop(self):
        self.run("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'test_{next(self.numbers)}')}")
        return self.url(name)

    def restricted_url(self, url):
        """`url` for a new role that may use the tables that exist now, in any schema, but can create nothing."""
        role = f"role_{next(self.numbers)}"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE ROLE {role} LOGIN")
            connection.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
            schemas = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'"
            for (schema,) in connection.execute(schemas).fetchall():
                connection.execute(f"GRANT USAGE ON SCHEMA {schema} TO {role}")
                connection.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}")
        return url.replace("//postgres@", f"//{role}@")

    @contextmanager
    def pgbouncer(self, url, server_connections=2):
        """Run PgBouncer in transaction mode, and give the URL of the same database through it."""
        program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        if not program:
            missing("PgBouncer")
        port = free_port()
        settings = Path(self.folder, f"pgbouncer-{port}.ini")
        settings.write_text(PGBOUNCER_SETTINGS.format(server_port=self.port, port=port, size=server_connections))
        pooled_url = url.replace(f":{self.port}/", f":{port}/")
        with subprocess.Popen([program, "--quiet", settings], user=self.user) as process:
            try:
                wait_until_reachable(pooled_url)
                yield pooled_url
            finally:
                process.kill()

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)


def everything_stored(url):
    """The text of every row of every table."""
    if url.startswith("sqlite"):
        path = Path(url.removeprefix("sqlite:///"))
        return "".join(
            file.read_bytes().decode(errors="replace") for file in path.parent.glob(f"{path.name}*") if file.is_file()
        )
    with psycopg.connect(url) as connection:
        connection.adapters.register_loader("timestamptz", TextLoader)  # Python has no date for '-infinity'.
        tables = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname IN ('public', 'dbos')"
        names = connection.execute(tables).fetchall()
        return repr([connection.execute(f"SELECT * FROM {schema}.{name}").fetchall() for schema, name in names])
