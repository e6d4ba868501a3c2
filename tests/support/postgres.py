"""A real PostgreSQL server on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from support import tools
from support.processes import eventually, free_port, start

NOBODY = 65534


class Database:
    def __init__(self, server, name):
        self.url = f"jdbc:postgresql://{server.host}:{server.port}/{name}"
        self.info = f"host={server.host} port={server.port} dbname={name} user=loader password={server.password}"

    def options(self, **more):
        return {"type": "jdbc", "url": self.url, "username": "loader", "password": "${DB_PASSWORD}", **more}

    def connect(self):
        return psycopg.connect(self.info, autocommit=True, options="-c TimeZone=UTC")

    def __call__(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement.encode())
            return cursor.fetchall() if cursor.description else None

    def tables(self):
        return sorted(name for [name] in self("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"))


class Postgres:
    password = "correct-horse"

    def __init__(self, durable=False, host="127.0.0.1", logical=False):
        self.host, self.logical = host, logical
        self.port, self.numbers, self.durable = free_port(), itertools.count(), durable

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="envelope-postgres-"))
        programs = tools.installed("postgres")
        as_user = {}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and another user may not be able to reach root's folders.
            os.chown(self.folder, NOBODY, NOBODY)
            as_user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            if not all(parent.stat().st_mode & 1 for parent in programs.parents):
                programs = tools.installed("postgres", self.folder)
        (self.folder / "password").write_text(self.password)
        data = self.folder / "data"
        setup = ["-D", data, "-U", "loader", "-A", "scram-sha-256", "--pwfile", self.folder / "password"]
        setup += ["-E", "UTF8", "--locale", "C", "--no-sync"]
        subprocess.run([programs / "bin/initdb", *setup], check=True, capture_output=True, cwd=self.folder, **as_user)
        (data / "pg_hba.conf").write_text("host all all samenet scram-sha-256\n")
        settings = ["-h", self.host, "-p", self.port, "-k", "", "-c", f"fsync={self.durable}"]
        settings += ["-c", "wal_level=logical"] * self.logical
        command = [programs / "bin/postgres", "-D", data, *settings]
        self.process = start(command, self.folder / "log", cwd=self.folder, **as_user)
        self.admin = Database(self, "postgres")
        eventually(lambda: self.admin("SELECT 1"))
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)

    @contextmanager
    def database(self):
        name = f"test{next(self.numbers)}"
        self.admin(f"CREATE DATABASE {name}")
        yield Database(self, name)
        self.admin(f"DROP DATABASE {name} WITH (FORCE)")
