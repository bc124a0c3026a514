"""Find the commit that broke it, and the one that fixed it.

The names in `__all__` are the whole public API. Every module of this package is private.
"""

import sys

__version__ = "2.1.0"
__all__ = ["BisectorError", "MachineError", "UsageError", "__version__", "investigate"]


def unsupported_system() -> str:
    """Return why bisector cannot run here, or "". Most modules cannot even load elsewhere."""
    if sys.platform.startswith("linux"):
        return ""
    return (
        "This system is not Linux, which the sandbox needs: run bisector from its Docker image, "
        "or on Windows under WSL 2."
    )


TYPE_CHECKING = False  # Importing typing would slow the start of every sandboxed command.
if TYPE_CHECKING:
    from bisector.api import investigate
    from bisector.errors import BisectorError, MachineError, UsageError
else:

    def __getattr__(name: str) -> object:
        # On first use: the command line and the sandbox's supervisor must start quickly.
        if name not in __all__:
            raise AttributeError(f"module 'bisector' has no attribute '{name}'")
        from importlib import import_module

        if name == "investigate" and (refusal := unsupported_system()):
            raise import_module("bisector.errors").MachineError(refusal)
        return getattr(
            import_module(f"bisector.{'api' if name == 'investigate' else 'errors'}"), name
        )
