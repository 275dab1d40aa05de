import pytest

from dpfci import read


@pytest.fixture
def reads(tmp_path):
    """Reads text or bytes as a file of the given name."""

    def reads(content, name="data.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(tmp_path / name, **options)

    return reads
