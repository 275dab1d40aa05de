import pytest

from dpfci.api import sources
from dpfci.shards import pairs, routing


@pytest.fixture
def tiny(monkeypatch, tmp_path):
    """Small data is cut into several parts, shards and waves, as large data is."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(sources, "PART_ENTRIES", 300)
    monkeypatch.setattr(routing, "MOST_SHARD", 5_000)
    monkeypatch.setattr(routing, "WAVE_BYTES", 3_000)

    def squeeze(search_bytes=1 << 30, cells=1 << 22):
        """With so few bytes for a search, branches are merged or divided again."""
        monkeypatch.setattr(sources, "available", lambda: 1 << 32)
        monkeypatch.setattr(routing, "SEARCH_SHARE", 2 * search_bytes / (1 << 32))
        monkeypatch.setattr(pairs, "MOST_CELLS", cells)

    return squeeze
