"""A hash of the code that workers run: they give the same bits only where it is the same."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path


@functools.cache
def search_code_hash() -> str:
    """Hash the source, to tell apart two installations with one version number, such as two commits."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for folder in ("compiled", "engines", "scheduling", "clusters", "shards", "readers"):
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]
