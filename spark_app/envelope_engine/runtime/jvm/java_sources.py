"""Our few Java classes, which drive a store's own client on the executors.

Janino, the compiler that Spark ships for its own code, builds them. So they need no JDK and no build step, and can use
neither generics nor lambdas.
"""

import atexit
import tempfile
import zipfile
from pathlib import Path
from typing import Any

_built: dict[Path, Path] = {}


def jar_of(source: Path, java: Any) -> Path:
    """The classes that the source uses must be loadable already."""
    if source not in _built:
        compiler = java.org.codehaus.janino.SimpleCompiler()
        compiler.setParentClassLoader(java.Thread.currentThread().getContextClassLoader())
        compiler.cook(source.read_text(encoding="utf-8"))
        folder = tempfile.TemporaryDirectory(prefix="envelope-")
        atexit.register(folder.cleanup)
        jar = Path(folder.name, f"envelope-{source.stem}.jar")
        with zipfile.ZipFile(jar, "w") as archive:
            for name, code in compiler.getBytecodes().items():
                archive.writestr(f"{name.replace('.', '/')}.class", bytes(code))
        _built[source] = jar
    return _built[source]


def offer_to_all_threads(jar: Path, needed: str, java: Any) -> None:
    """For a class that a library looks up by name. It goes to the outermost open loader that has the class `needed`."""
    loader, chosen = java.Thread.currentThread().getContextClassLoader(), None
    while loader is not None and loader.getResource(f"{needed.replace('.', '/')}.class") is not None:
        chosen = loader if "MutableURLClassLoader" in loader.getClass().getName() else chosen
        loader = loader.getParent()
    if chosen is not None:
        chosen.addURL(java.java.io.File(str(jar)).toURI().toURL())
