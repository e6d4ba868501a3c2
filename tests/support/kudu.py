"""A real Kudu master and tablet server, on loopback. Tests look into them with Kudu's own `kudu` tool."""

import ast
import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

from support import tools
from support.processes import eventually, free_port, kill, start


def _home():
    folder = Path(tools.class_path("kudu")).parent
    if not list(folder.glob("*/bin")):
        zipfile.ZipFile(next(folder.glob("kudu-binary-*.jar"))).extractall(folder)
        for program in folder.glob("*/bin/*"):
            program.chmod(0o755)
    return next(folder.glob("*/bin")).parent


class Kudu:
    def __init__(self, folder, kdc=None, host="127.0.0.1"):
        """With a KDC, it requires Kerberos."""
        self.folder, self.kdc, self.host, self.home = folder, kdc, host, _home()
        self.masters = f"{host}:{free_port()}"
        self.environment = os.environ | {
            "SASL_PATH": str(self.home / "lib/sasl2"),
            "LD_LIBRARY_PATH": str(self.home / "lib"),
        }

    def __enter__(self):
        flags = ["--webserver_enabled=false", "--time_source=system_unsync", "--unlock_unsafe_flags", "--logtostderr"]
        if self.kdc:
            keytab = self.kdc.keytab(f"kudu/{self.host}", "kudu/localhost")
            flags += [f"--keytab_file={keytab}", f"--principal=kudu/{self.host}", "--rpc_authentication=required"]
            self.kdc.call("kinit", "-c", self.folder / "tickets", "-kt", keytab, f"kudu/{self.host}")
            self.environment |= self.kdc.environment | {"KRB5CCNAME": str(self.folder / "tickets")}
        own = {
            "master": [f"--rpc_bind_addresses={self.masters}", "--default_num_replicas=1"],
            "tserver": [f"--rpc_bind_addresses={self.host}:{free_port()}", f"--tserver_master_addrs={self.masters}"],
        }
        self.processes = [
            start(
                [self.home / "bin" / f"kudu-{role}", f"--fs_wal_dir={self.folder / role}", *flags, *more],
                self.folder / f"{role}.log",
                env=self.environment,
            )
            for role, more in own.items()
        ]
        self.count = 0
        try:
            eventually(lambda: self.tool("tserver", "list", self.masters, "--format=csv").strip())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            kill(process)

    def tool(self, *arguments):
        done = subprocess.run(
            [self.home / "bin" / "kudu", *arguments], env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    def table(self, primary_key, columns, name=None, **more):
        """Gives the options of a new table. A column's type may be a dict with more of Kudu's attributes."""
        self.count += 1
        name = name or f"t{self.count}"
        described = [
            {"column_name": column, "is_nullable": column not in primary_key}
            | (kind if isinstance(kind, dict) else {"column_type": kind})
            for column, kind in sorted(columns.items(), key=lambda item: item[0] not in primary_key)
        ]
        partition = {"hash_partitions": [{"columns": primary_key[:1], "num_buckets": 2}]} | more
        schema = {"columns": described, "key_column_names": primary_key}
        self.tool(
            "table", "create", self.masters, json.dumps({"table_name": name, "schema": schema, "partition": partition})
        )
        return {"type": "kudu", "connection": self.masters, "table.name": name}

    def rows(self, table, *columns):
        """As the tool prints them, without their types."""
        text = self.tool("table", "scan", self.masters, table["table.name"], f"--columns={','.join(columns)}")
        lines = (line[1:-1] for line in text.splitlines() if line.startswith("("))
        return sorted((tuple(map(_value, re.findall(r'=("(?:[^"\\]|\\.)*"|[^,]*)', line))) for line in lines), key=repr)


def _value(text):
    try:
        return None if text == "NULL" else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
