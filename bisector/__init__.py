"""Find the commit that broke it, and the one that fixed it."""

__version__ = "1.0.0"
