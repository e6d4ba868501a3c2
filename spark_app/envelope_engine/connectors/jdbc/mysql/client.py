"""Connections to MySQL and MariaDB."""

import hashlib
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import pymysql
from pymysql.constants import CLIENT, ER

from envelope_engine.core.errors import RunError
from envelope_engine.spec.options.stores.jdbc import JdbcConnection
from envelope_engine.spec.options.stores.mysql_urls import MySqlUrl

# A statement's first parameter is this and 1. No name can hold it.
PARAMETER = "\0"
LOCK_SECONDS = 600
SESSION = (
    f"SET time_zone = '+00:00', lock_wait_timeout = {LOCK_SECONDS}, innodb_lock_wait_timeout = {LOCK_SECONDS}, "
    "wait_timeout = 604800, net_write_timeout = 86400"
)
# Else a value that does not fit would be cut, and a key of 0 would become the next number.
WRITING = "ANSI_QUOTES,STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION"
SAME_TEXT = "; under most collations, keys that differ only in case or accents count as one"


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        code, message = error.args if len(error.args) == 2 else (0, error)
        repeated = str(message).partition(" for key")[0].partition("'")[2] if code == ER.DUP_ENTRY else ""
        hint = SAME_TEXT if any(map(str.isalpha, repeated)) else ""
        raise RunError(f"MySQL: {message or 'the connection was lost'}{hint}") from None


@cache
def _tls_context(mode: str, authority_file: str | None) -> ssl.SSLContext:
    if mode == "trust":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    try:
        context = ssl.create_default_context(cafile=authority_file)
    except OSError as error:
        raise RunError(f"serverSslCert: {authority_file} is no file of PEM certificates: {error.strerror}") from None
    context.check_hostname = mode == "verify-full"
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The certificates that MySQL makes for itself fail it.
    return context


class Client:
    """One connection, for one thread at a time. With no `mode`, users' SQL means what it does in their own client."""

    def __init__(self, options: JdbcConnection, mode: str | None = None, is_read_only: bool = False) -> None:
        self.url, self.turn = MySqlUrl.read(options.url), threading.RLock()
        url, (user, password) = self.url, options.login
        connect: Any = pymysql.connect
        is_optional = url.tls in ("disable", "preferred")
        self.connection = connect(
            host=url.host,
            port=url.port,
            database=url.database,
            user=user,
            password=(password or "").encode(),
            ssl=None if is_optional else _tls_context(url.tls, url.authority_file),
            ssl_disabled=is_optional,
            connect_timeout=url.connect_seconds,
            read_timeout=url.connect_seconds,
            client_flag=CLIENT.FOUND_ROWS,
            autocommit=True,
            program_name="envelope",
            defer_connect=True,
        )
        if url.tls == "preferred":  # PyMySQL would load every authority's certificate, and then verify nothing.
            self.connection.ssl, self.connection.ctx = True, _tls_context("trust", None)
        with explained():
            self.connection.connect()
        self.connection._read_timeout = None  # It was for a server that never greets. A query may take hours.
        self.execute(SESSION + (f", sql_mode = '{mode}'" if mode else ""))
        if is_read_only:
            self.execute("SET SESSION TRANSACTION READ ONLY")

    @property
    def is_mariadb(self) -> bool:
        return "MariaDB" in self.connection.get_server_info()

    @property
    def uses_tls(self) -> bool:
        return isinstance(self.connection._sock, ssl.SSLSocket)

    def execute(self, statement: str, *parameters: object) -> Any:
        """Gives the cursor, which holds the whole result."""
        with self.turn, explained():
            cursor = self.connection.cursor()
            first, *parts = statement.split(PARAMETER) if parameters else [statement]
            values = (cursor.mogrify("%s", [parameters[int(part[0]) - 1]]) + part[1:] for part in parts)
            cursor.execute(first + "".join(values))
            return cursor

    def first_values(self, query: str, rows_a_time: int) -> Iterator[list[Any]]:
        """The first column of a result of any size."""
        with self.turn, explained(), self.connection.cursor(pymysql.cursors.SSCursor) as cursor:
            cursor.execute(query)
            while rows := cursor.fetchmany(rows_a_time):
                yield [row[0] for row in rows]

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """A lock of the server's, which ends with the connection at the latest."""
        if not self.execute(f"SELECT GET_LOCK('{lock_name(name)}', {LOCK_SECONDS})").fetchone()[0]:
            raise RunError(f"another run has been writing to {name} for {LOCK_SECONDS // 60} minutes")
        try:
            yield
        finally:
            if self.connection.open:
                self.execute(f"SELECT RELEASE_LOCK('{lock_name(name)}')")

    def close(self) -> None:
        if self.connection.open:
            self.connection.close()


def lock_name(name: str) -> str:
    return f"envelope {hashlib.sha256(name.lower().encode()).hexdigest()[:40]}"
