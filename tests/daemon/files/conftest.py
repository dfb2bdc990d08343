import pytest

from hoped.files.reading import read_edges
from hoped.settings import Settings
from tests.support.events import listed


@pytest.fixture
def read(tmp_path):
    def read(content, name="edges.txt", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return listed(*read_edges(tmp_path / name, Settings(**settings)))

    return read
