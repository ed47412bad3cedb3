from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Other people's files: ModelNet40, PyTorch checkpoints with their outputs, meshes and scans."""
    if not SHARED.is_dir():
        pytest.skip("other people's test files are not part of the project, and ../shared is absent")
    return SHARED
