from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def public_data():
    """The folder of public datasets, which is no part of the repository."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data (../shared/data) is not here")
    return PUBLIC_DATA
