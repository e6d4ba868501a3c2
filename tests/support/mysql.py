"""A real MySQL server on loopback, or with TEST_MARIADB, the machine's MariaDB."""

import itertools
import os
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import pymysql
from pymysql.constants import CLIENT

from support import tools
from support.processes import eventually, free_port, kill, start

IS_MARIADB = bool(os.environ.get("TEST_MARIADB"))


class Database:
    def __init__(self, server, name):
        self.server, self.name = server, name
        self.url = f"jdbc:{'mariadb' if IS_MARIADB else 'mysql'}://{server.host}:{server.port}/{name}"

    def options(self, **more):
        return {"type": "jdbc", "url": self.url, "username": "loader", "password": "${DB_PASSWORD}", **more}

    def connect(self):
        return pymysql.connect(
            host=self.server.host,
            port=self.server.port,
            database=self.name,
            user="loader",
            password=self.server.password.encode(),
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            init_command="SET time_zone = '+00:00', sql_mode = 'ANSI_QUOTES', lock_wait_timeout = 20",
            ssl_disabled=True,
        )

    def __call__(self, statements):
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(statements)
            while not cursor.description and cursor.nextset():
                pass
            return list(cursor.fetchall()) if cursor.description else None

    def records(self, table):
        def plain(value):
            return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value

        with self.connect() as connection, connection.cursor(pymysql.cursors.DictCursor) as cursor:
            cursor.execute(f"SELECT * FROM {table}")
            return [{name: plain(value) for name, value in row.items()} for row in cursor]

    def tables(self):
        return sorted(name for [name] in self("SHOW TABLES"))


class MySql:
    """Its zone is not UTC and its mode is not strict, as on many servers."""

    password = "correct-hörse"

    def __init__(self, folder, durable=False, host="127.0.0.1"):
        self.folder, self.durable, self.host = folder, durable, host
        self.port, self.numbers = free_port(), itertools.count()

    def __enter__(self):
        own = ["--no-defaults", f"--datadir={self.folder / 'data'}", *["--user=root"] * (os.geteuid() == 0)]
        program = "mariadbd" if IS_MARIADB else tools.program("mysql", "mysqld")
        setup = (
            ["mariadb-install-db", *own, "--skip-test-db"] if IS_MARIADB else [program, *own, "--initialize-insecure"]
        )
        subprocess.run(setup, check=True, capture_output=True)
        (self.folder / "setup.sql").write_text(
            f"SET NAMES utf8mb4;\nCREATE USER loader IDENTIFIED BY '{self.password}';\n"
            "GRANT ALL ON *.* TO loader WITH GRANT OPTION;\n"
        )
        settings = [
            *(f"--bind-address={self.host}", f"--port={self.port}", "--socket=socket", "--skip-name-resolve"),
            *(f"--init-file={self.folder / 'setup.sql'}", "--default-time-zone=-05:00", "--sql-mode="),
            *("--loose-mysqlx=OFF", "--performance-schema=OFF", "--character-set-server=utf8mb4"),
            *["--skip-log-bin", "--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0"] * (not self.durable),
        ]
        self.process = start([program, *own, *settings], self.folder / "log")
        self.admin = Database(self, None)
        eventually(lambda: self.admin("SELECT 1"))
        return self

    def __exit__(self, *_):
        kill(self.process)

    @contextmanager
    def database(self):
        name = f"test{next(self.numbers)}"
        self.admin(f"CREATE DATABASE {name}")
        yield Database(self, name)
        self.admin(f"DROP DATABASE {name}")
