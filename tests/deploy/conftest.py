import os

import pytest

from hoped.settings import load_settings
from tests.deploy.cluster import Release, running_cluster
from tests.deploy.kubelet import pod_of, variables


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def release(cluster):
    return Release(cluster)


@pytest.fixture
def settings_of(release, monkeypatch):
    """What hoped makes of an installed workload's variables."""

    def read(workload):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", variables(release, pod_of(release.get(workload))))
            return load_settings()

    return read


@pytest.fixture
def writer_settings(settings_of):
    return lambda: settings_of("statefulset/hoped")
