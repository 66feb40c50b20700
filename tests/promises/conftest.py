import pytest
from promises.world import entered


@pytest.fixture
def world(tmp_path):
    with entered(tmp_path) as world:
        yield world
