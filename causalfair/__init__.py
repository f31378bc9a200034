"""Whether decisions discriminate, along which paths, how surely, and how to fix it."""

import inspect
from typing import Any

import lazy_loader

from causalfair.limits import within_memory

__version__ = "0.1.0"

# The public names are those of __init__.pyi. Each loads its libraries on first use.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    public = _load(name)
    if inspect.isfunction(public):
        public = within_memory(public)
        public.__module__ = __name__  # Where pickle looks for it.
    globals()[name] = public
    return public
