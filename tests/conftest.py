import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def public_data():
    """The folder of public test files, whose licences keep them out of this repository."""
    if not os.environ.get("POMDP_LEARN_DATA"):
        pytest.skip("POMDP_LEARN_DATA is not set, so the public test files are not at hand")
    return Path(os.environ["POMDP_LEARN_DATA"])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
