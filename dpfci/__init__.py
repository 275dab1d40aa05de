"""Probabilistic frequent closed itemsets from uncertain transactions.

Each name is imported on first use, so that `dpfci --help` loads no heavy library.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from dpfci.errors import InputError, RunError
from dpfci.version import __version__

if TYPE_CHECKING:
    from dpfci.api import mine
    from dpfci.data import Database, generate, read
    from dpfci.description import describe
    from dpfci.explanation import Explanation, explain
    from dpfci.results import Result, Rules, read_result

__all__ = [
    "Database",
    "Explanation",
    "InputError",
    "Result",
    "Rules",
    "RunError",
    "__version__",
    "describe",
    "explain",
    "generate",
    "mine",
    "read",
    "read_result",
]

_HOMES = {
    "api": ("mine",),
    "data": ("Database", "generate", "read"),
    "description": ("describe",),
    "explanation": ("Explanation", "explain"),
    "results": ("Result", "Rules", "read_result"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"dpfci.{module}"), name)
    raise AttributeError(f"module 'dpfci' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
