"""The garbage collector's settings are the user's again after any work."""

import gc

import pytest

from torchgp.engine.garbage import rare_collections


@pytest.mark.parametrize(("own", "within"), [(700, 100_000), (0, 0), (10**6, 10**6)])
def test_the_threshold_is_put_back(own, within):
    before = gc.get_threshold()
    gc.set_threshold(own, 9, 8)
    try:
        with pytest.raises(KeyboardInterrupt), rare_collections():
            assert gc.get_threshold() == (within, 9, 8)
            raise KeyboardInterrupt
        assert gc.get_threshold() == (own, 9, 8)
    finally:
        gc.set_threshold(*before)
