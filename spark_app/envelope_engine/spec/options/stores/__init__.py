"""The options of each store, one module each. They register themselves, so nothing lists the stores."""

import pkgutil
from importlib import import_module


def register_all() -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
