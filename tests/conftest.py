import matplotlib
import pytest
from dask.distributed import Client, LocalCluster
from hypothesis import settings

from kdrstat import datasets, kdr, simulate

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def notes():
    return datasets.load("banknote")


@pytest.fixture(scope="session")
def wine():
    return datasets.load("wine")


@pytest.fixture(scope="session")
def notes_fit(notes):
    return kdr("Status ~ .", data=notes, d=2)


@pytest.fixture(scope="session")
def sample():
    return simulate.model_a(200, rng=1)


@pytest.fixture(scope="session")
def fit(sample):
    return kdr("y ~ .", sample.data, 2)


@pytest.fixture
def table():
    return simulate.model_a(60, rng=2).data


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as local, Client(local) as client:
        yield client
