"""A real MIT Kerberos KDC, on loopback."""

import os
import subprocess

from support import tools
from support.processes import eventually, free_port, kill, start

REALM = "EXAMPLE.COM"


class Kdc:
    def __init__(self, folder, host="127.0.0.1"):
        self.folder, self.address = folder, f"{host}:{free_port()}"
        self.config = folder / "krb5.conf"
        self.environment = {"KRB5_CONFIG": str(self.config), "KRB5CCNAME": f"FILE:{folder / 'no-tickets'}"}

    def __enter__(self):
        self.config.write_text(
            f"[libdefaults]\ndefault_realm = {REALM}\ndns_lookup_kdc = false\ndns_lookup_realm = false\nrdns = false\n"
            f"dns_canonicalize_hostname = false\nudp_preference_limit = 1\nignore_acceptor_hostname = true\n"
            f"[realms]\n{REALM} = {{\nkdc = {self.address}\n}}\n"
        )
        (self.folder / "kdc.conf").write_text(
            f"[realms]\n{REALM} = {{\nkdc_listen = {self.address}\nkdc_tcp_listen = {self.address}\n"
            f"database_name = {self.folder}/principals\nkey_stash_file = {self.folder}/stash\n}}\n"
        )
        self.own = os.environ | self.environment | {"KRB5_KDC_PROFILE": str(self.folder / "kdc.conf")}
        self.call("kdb5_util", "create", "-s", "-P", "not-a-secret")
        self.process = start([self._program("krb5kdc"), "-n"], self.folder / "kdc.log", env=self.own)
        keytab = self.keytab("probe")
        eventually(lambda: self.call("kinit", "-c", "MEMORY:", "-kt", keytab, "probe"))
        return self

    def __exit__(self, *_):
        kill(self.process)

    def _program(self, name):
        return next(tools.installed("kerberos").glob(f"*bin/{name}"))

    def call(self, program, *arguments):
        return subprocess.run([self._program(program), *arguments], env=self.own, check=True, capture_output=True)

    def keytab(self, *principals):
        file = self.folder / f"{principals[0].partition('/')[0]}.keytab"
        for principal in principals:
            self.call("kadmin.local", "-q", f"addprinc -randkey {principal}")
            self.call("kadmin.local", "-q", f"ktadd -k {file} {principal}")
        return file
