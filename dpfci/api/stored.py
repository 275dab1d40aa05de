"""`read_result` opens any table that dpfci wrote."""

from __future__ import annotations

import os
from typing import Any

from dpfci.api.contrast_table import Contrast
from dpfci.api.discovery import Discoveries
from dpfci.api.result import Result
from dpfci.api.rule_table import Rules
from dpfci.results.columns import DISCOVERIES, ITEMSETS, RULES, subject_of
from dpfci.results.stored import open_stored

_CLASSES = ((ITEMSETS, Result), (RULES, Rules), (DISCOVERIES, Discoveries))


def read_result(path: str | os.PathLike[str]) -> Any:
    """Open a `Result`, `Rules`, `Contrast` or `Discoveries`. A large one is read only when asked."""
    contents = open_stored(path)
    subject = subject_of(contents.schema.names)
    return next((table for own, table in _CLASSES if own is subject), Contrast)(contents)
