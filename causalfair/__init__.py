"""Whether decisions discriminate, along which paths, how surely, and how to fix it."""

from causalfair.errors import CausalFairError

__all__ = ["CausalFairError"]
