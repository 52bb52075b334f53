import pytest
from support import images
from support.program import Boxfleet


@pytest.fixture
def boxfleet(tmp_path):
    program = Boxfleet(tmp_path)
    yield program
    program.close()


@pytest.fixture(scope="module")
def module_boxfleet(tmp_path_factory):
    """For a run that several tests of one file look at."""
    program = Boxfleet(tmp_path_factory.mktemp("module"))
    yield program
    program.close()


@pytest.fixture(scope="session")
def tiny_image():
    return images.tiny()


@pytest.fixture(scope="session")
def debian_image():
    return images.debian()
