"""Results in stores that behave as Google's and Azure's do, by mocks of fsspec's interface."""

import threading

import pytest
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem
from fsspec.registry import _registry

import dpfci
from tests.clusters.test_same_bits import mine


class Bucket(MemoryFileSystem):
    """It lists a folder's marker among its files, and its `mv` reads a name as a glob, as gcsfs's does."""

    protocol, store, pseudo_dirs, marker = "gs", {}, [""], "/"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix(f"{cls.protocol}://"))

    def ls(self, path, detail=True, **options):
        entries, path = super().ls(path, True, **options), self._strip_protocol(path)
        if path in self.pseudo_dirs and path.count("/") > 1:
            entries.append({"name": path + self.marker, "size": 0, "type": "file"})
        return entries if detail else [entry["name"] for entry in entries]

    def mv(self, source, target, **options):
        super().mv(source, target, **options)


class Container(Bucket):
    """Its marker has no slash, and a copy goes on after the request and needs its source, as in adlfs."""

    protocol, store, pseudo_dirs, marker = "abfs", {}, [""], ""

    def cp_file(self, source, target, **options):
        self.store[self._strip_protocol(target)] = MemoryFile(self, self._strip_protocol(target), b"")
        threading.Timer(0.3, super().cp_file, (source, target)).start()


@pytest.fixture(params=[Bucket, Container])
def store(request, monkeypatch):
    monkeypatch.setitem(_registry, request.param.protocol, request.param)
    system = request.param()
    system.mkdir("/lake/empty")
    yield system
    system.store.clear()
    del system.pseudo_dirs[1:]


@pytest.mark.parametrize("name", ["empty/", "run[1].parquet", "run[1]/", "one.parquet"])
def test_a_result_is_written_whole_and_leaves_no_draft(store, name):
    url, whole = f"{store.protocol}://lake/{name}", mine("closed").to_arrow()
    for _ in range(2):
        mine("closed", output=url)
        assert dpfci.read_result(url).to_arrow().equals(whole)
    assert all(path.startswith(f"/lake/{name}") and "pending" not in path for path in store.store)
