"""A real PostgreSQL of the tests' own, on loopback, which they may stop and start."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest

from toolsift.encoders.loading import load_encoder


class Postgres:
    password = "hunter2-secret"

    def __init__(self, binaries, folder):
        self.binaries, self.folder = binaries, folder
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(folder, self.user)
            shutil.chown(folder / "password", self.user)
        self.run("initdb", "-U", "admin", "-A", "scram-sha-256", "--pwfile=password", "--no-sync", "-E", "UTF8")

    def run(self, program, *arguments):
        command = [self.binaries / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, env=os.environ | {"LC_ALL": "C"}, check=True)

    def start(self):
        self.run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k '' -F")

    def stop(self):
        self.run("pg_ctl", "stop", "-m", "immediate")

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def url(self, database, user="admin"):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def execute(self, url, statement):
        with psycopg.connect(url, autocommit=True) as db:
            db.execute(statement)


@pytest.fixture(scope="session")
def postgres():
    """One that is named, as CI's is, must work. One that merely lies on PATH is used if it does."""
    named = os.environ.get("TOOLSIFT_TEST_POSTGRES_BIN")
    give_up = pytest.fail if named else pytest.skip
    advice = 'Run: export TOOLSIFT_TEST_POSTGRES_BIN="$(.ci/postgres)"'
    pg_ctl = shutil.which("pg_ctl", path=named or None) or give_up(f"No PostgreSQL. {advice}")
    with ExitStack() as stack:
        # Not in tmp_path, which only its owner can enter.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="toolsift-postgres-"))
        try:
            server = Postgres(Path(pg_ctl).resolve().parent, Path(folder))
            server.start()
            stack.callback(server.stop)
            server.execute(server.url("postgres"), "CREATE EXTENSION vector; DROP EXTENSION vector")
        except (OSError, subprocess.CalledProcessError, psycopg.Error) as error:
            give_up(f"{pg_ctl} gives no PostgreSQL with pgvector ({error}). {advice}")
        yield server


@pytest.fixture
def url(postgres):
    """Of an empty database."""
    name = f"test_{uuid.uuid4().hex}"
    postgres.execute(postgres.url("postgres"), f"CREATE DATABASE {name}")
    return postgres.url(name)


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    return request.getfixturevalue("url") if request.param == "postgres" else str(tmp_path / "tools.index")


@pytest.fixture
def embedded(monkeypatch):
    """The tool texts that the real encoder is given from now on."""
    texts, kind = [], type(load_encoder())
    embed = kind.embed_documents
    monkeypatch.setattr(kind, "embed_documents", lambda self, batch: texts.extend(batch) or embed(self, batch))
    return texts
