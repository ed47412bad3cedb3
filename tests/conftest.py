import gc
from pathlib import Path

import jax
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Other people's files: ModelNet40, PyTorch checkpoints with their outputs, meshes and scans."""
    if not SHARED.is_dir():
        pytest.skip("other people's test files are not part of the project, and ../shared is absent")
    return SHARED


@pytest.fixture(scope="module", autouse=True)
def _free_compiled_code():
    """Each program holds hundreds of memory maps, and a process that runs out of them crashes."""
    yield
    jax.clear_caches()
    gc.collect()
