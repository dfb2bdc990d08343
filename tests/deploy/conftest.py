import pytest

from tests.deploy.cluster import Release, running_cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def release(cluster):
    return Release(cluster)
