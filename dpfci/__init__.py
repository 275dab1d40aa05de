"""dpfci mines probabilistic frequent closed itemsets from uncertain transactions.

Each name is imported on first use, so that `dpfci --help` loads no heavy library.
"""

from __future__ import annotations

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from dpfci.errors import InputError, RunError
from dpfci.version import __version__

if TYPE_CHECKING:
    from dpfci.api.contrast_table import Contrast
    from dpfci.api.contrasting import contrast
    from dpfci.api.database import Database, read
    from dpfci.api.description import describe
    from dpfci.api.discovery import Discoveries, discover
    from dpfci.api.estimator import ItemsetFeatures as ItemsetFeatures
    from dpfci.api.explanation import Explanation, explain
    from dpfci.api.generation import generate
    from dpfci.api.mining import mine
    from dpfci.api.result import Result
    from dpfci.api.rule_mining import mine_rules
    from dpfci.api.rule_table import Rules
    from dpfci.api.stored import read_result
    from dpfci.api.table import PatternTable

__all__ = [
    "Contrast",
    "Database",
    "Discoveries",
    "Explanation",
    "InputError",
    "PatternTable",
    "Result",
    "Rules",
    "RunError",
    "__version__",
    "contrast",
    "describe",
    "discover",
    "explain",
    "generate",
    "mine",
    "mine_rules",
    "read",
    "read_result",
]

"""`ItemsetFeatures` is not among them, so that `import *` works without scikit-learn."""

_HOMES = {
    "api.contrast_table": ("Contrast",),
    "api.contrasting": ("contrast",),
    "api.estimator": ("ItemsetFeatures",),
    "api.database": ("Database", "read"),
    "api.description": ("describe",),
    "api.discovery": ("Discoveries", "discover"),
    "api.explanation": ("Explanation", "explain"),
    "api.generation": ("generate",),
    "api.mining": ("mine",),
    "api.result": ("Result",),
    "api.rule_mining": ("mine_rules",),
    "api.rule_table": ("Rules",),
    "api.stored": ("read_result",),
    "api.table": ("PatternTable",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"dpfci.{module}"), name)
    raise AttributeError(f"module 'dpfci' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *["ItemsetFeatures"] * bool(importlib.util.find_spec("sklearn"))]
