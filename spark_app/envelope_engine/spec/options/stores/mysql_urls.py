"""What a JDBC URL of MySQL or MariaDB says, in the words of either one's driver."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from envelope_engine.core.suggestions import suggest

ADDRESS = re.compile(r"jdbc:\w+://(?:\[([^\]/]+)\]|([^:/?,@()]*))(?::([0-9]{1,5}))?(?:/([^?]*))?(?:\?(.*))?", re.DOTALL)
TLS_MODES = {
    **dict.fromkeys(("disabled", "disable"), "disable"),
    "preferred": "preferred",
    **dict.fromkeys(("required", "trust"), "trust"),
    "verifyca": "verify-ca",
    **dict.fromkeys(("verifyidentity", "verifyfull"), "verify-full"),
}
FLAGS = ("useSSL", "requireSSL", "verifyServerCertificate", "tinyInt1isBit")
ZONES = ("serverTimezone", "connectionTimeZone")
UNDERSTOOD = ("user", "password", "sslMode", "serverSslCert", "connectTimeout", "zeroDateTimeBehavior", *FLAGS, *ZONES)
# They only tune a Java driver, or ask for what is done anyway.
TUNING = (
    *("allowPublicKeyRetrieval", "autoReconnect", "cachePrepStmts", "characterEncoding", "defaultFetchSize"),
    *("permitMysqlScheme", "rewriteBatchedStatements", "tcpKeepAlive", "useCursorFetch", "useServerPrepStmts"),
    "useUnicode",
)


@dataclass(frozen=True)
class MySqlUrl:
    host: str
    port: int
    database: str | None
    # `preferred`, or a value of `sslMode` in MariaDB's driver.
    tls: str
    authority_file: str | None
    connect_seconds: float
    has_booleans: bool
    zero_dates_are_null: bool

    @classmethod
    def read(cls, url: str) -> "MySqlUrl":
        """Raises `ValueError`. Unknown parameters are for the caller to refuse."""
        if not (found := ADDRESS.fullmatch(url)):
            raise ValueError("expected one server, as in jdbc:mysql://HOST:3306/DATABASE, with no user:password@")
        given = dict(parse_qsl(found[5] or "", keep_blank_values=True))
        for name in ZONES:
            if given.get(name, "UTC").upper().removeprefix("ETC/").strip() not in (
                "UTC",
                "GMT",
                "Z",
                "+00:00",
                "00:00",
            ):
                raise ValueError(f"times with no zone are in UTC; drop {name}, and use to_utc_timestamp in a sql step")
        if not (milliseconds := given.get("connectTimeout", "0")).isdecimal():
            raise ValueError("connectTimeout takes a number of milliseconds")
        flags = {name: _choice(given, name, {"true": "true", "false": "false"}) for name in FLAGS}
        zero_dates = _choice(given, "zeroDateTimeBehavior", {"exception": "error", "converttonull": "null"})
        tls = _choice(given, "sslMode", TLS_MODES) or _tls_by(flags, "serverSslCert" in given)
        return cls(
            found[1] or found[2] or "localhost",
            int(found[3] or 3306),
            unquote(found[4] or "") or None,
            tls,
            given.get("serverSslCert"),
            int(milliseconds) / 1000 or 10,
            flags["tinyInt1isBit"] != "false",
            zero_dates == "null",
        )


def _choice(given: dict[str, str], name: str, meanings: dict[str, str]) -> str | None:
    if name not in given:
        return None
    if (spelt := re.sub("[_-]", "", given[name].lower())) not in meanings:
        raise ValueError(f"the URL's {name} cannot be '{given[name]}'{suggest(spelt, meanings)}")
    return meanings[spelt]


def _tls_by(flags: dict[str, str | None], has_authority: bool) -> str:
    if flags["useSSL"] == "false":
        return "disable"
    if has_authority or flags["verifyServerCertificate"] == "true":
        return "verify-ca"
    return "trust" if "true" in (flags["useSSL"], flags["requireSSL"]) else "preferred"
