"""Inverse problems in one call: ``solve(A, y, prior)``."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Large tensors then get huge pages, as NumPy's arrays do, which halves the time of large solves.
# torch reads this when it first allocates.
if os.path.exists("/sys/kernel/mm/transparent_hugepage"):
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

if TYPE_CHECKING:
    from invkit import tasks, testing  # noqa: F401
    from invkit.functions import *  # noqa: F403
    from invkit.learned import *  # noqa: F403
    from invkit.operators import *  # noqa: F403
    from invkit.report import *  # noqa: F403
    from invkit.solvers import *  # noqa: F403

# Names are looked up on first use, so that the command line can show its help without torch.
_SUBMODULES = ("tasks", "testing")
_EXPORTERS = ("operators", "functions", "solvers", "learned", "report")
_INTERNAL = ("io", "cli", "kernels", "arrays", "batches", "checks", "constant", "progress")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"invkit.{name}")
    if name == "__all__":
        exported = (import_module(f"invkit.{module}").__all__ for module in _EXPORTERS)
        return sorted({*_SUBMODULES}.union(*exported))
    # ``from invkit.x import y`` asks for "x" here first, and must not set off other imports.
    if not name.startswith("_") and name not in (*_EXPORTERS, *_INTERNAL):
        for module in map(import_module, (f"invkit.{module}" for module in _EXPORTERS)):
            if name in module.__all__:
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module 'invkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")
