from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

from tests.clusters.farm import LOOPBACK, Farm


@pytest.fixture
def farm():
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster, set_as_default=False) as client:
        farm = Farm(client)
        yield farm
        farm.kill_all()


@pytest.fixture(scope="package")
def two_processes():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def background():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)
