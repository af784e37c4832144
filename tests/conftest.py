import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets."""
    if not os.environ.get("KARUSH_DATA"):
        pytest.skip("KARUSH_DATA does not name the folder of public data sets")
    return Path(os.environ["KARUSH_DATA"])


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c():
    """A job in the background ignores SIGINT, and so would its children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
