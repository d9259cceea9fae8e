"""A real Postgres for the tests, from the programs in $LEGATO_POSTGRES_BIN or on the PATH."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support import missing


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
        tables = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname IN ('public', 'dbos')"
        names = connection.execute(tables).fetchall()
        return repr([connection.execute(f"SELECT * FROM {schema}.{name}").fetchall() for schema, name in names])
