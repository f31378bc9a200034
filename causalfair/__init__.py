"""Whether decisions discriminate, along which paths, how surely, and how to fix it."""

import lazy_loader

__version__ = "0.1.0"

# The public names are those of __init__.pyi. Each loads its libraries on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
