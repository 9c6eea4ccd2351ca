import os

import pytest
from hypothesis import settings
from support.servers import server, smollm  # noqa: F401  (fixtures)
from support.tiny_models import FAMILIES, write_model

# Seeded and quick.
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
os.environ.pop("DYADLAB_MODELS", None)


def pytest_collection_modifyitems(items):
    """The cluster's test mostly waits, so others should run beside it, not before it."""
    items.sort(key=lambda item: item.path.name != "test_slurm.py")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A random-weight GGUF of each family."""
    folder = tmp_path_factory.mktemp("tiny")
    return {family: write_model(folder / f"{family}.gguf", family) for family in FAMILIES}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
