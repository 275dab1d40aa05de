"""A hash of the package's code: workers give the same bits only where it is the same."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path


@functools.cache
def search_code_hash() -> str:
    """Hash the source, to tell apart two installations with one version number, such as two commits."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]
