import pytest

import bridge


@pytest.fixture
def no_r(monkeypatch):
    """What pyvalid finds on a machine with no R on its path."""
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        patch.delenv("R_HOME", raising=False)
        found = bridge.installation.__wrapped__()
    assert not found.can_call_r
    monkeypatch.setattr(bridge, "installation", lambda: found)
