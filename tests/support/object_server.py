"""What the servers of all object stores offer a test, through clients that share no code with the engine."""

import itertools
from pathlib import Path

from support.processes import kill


class ObjectServer:
    """A subclass has `root`, `endpoint`, `environment`, `put`, `get`, and `objects`, which tells which are folders."""

    numbers = itertools.count()

    def __exit__(self, *_):
        kill(self.process)

    def new_prefix(self):
        return Prefix(self, f"test{next(self.numbers)}")


class Prefix:
    def __init__(self, server, name):
        self.server, self.endpoint, self.name = server, server.endpoint, name

    def __truediv__(self, path):
        return f"{self.server.root}/{self.name}/{path}"

    def put(self, path, content):
        self.server.put(f"{self.name}/{path}", content)

    def get(self, path):
        return self.server.get(f"{self.name}/{path}")

    def files(self, under=""):
        found = self.server.objects(f"{self.name}/{under}")
        return sorted(key.removeprefix(f"{self.name}/") for key, is_folder in found.items() if not is_folder)

    def download(self, under, folder):
        for name in self.files(under):
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(self.get(name))
        return f"{folder}/{under}"
