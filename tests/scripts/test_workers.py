import os
import sys
import time
from functools import partial
from operator import call

import pytest

from bench import workers


@pytest.fixture(autouse=True)
def private_environment(monkeypatch):
    for pool in workers.THREAD_POOLS:
        monkeypatch.setenv(f"{pool}_NUM_THREADS", "2")


def test_a_task_that_fails_dies_or_hangs_costs_only_its_own_record():
    tasks = [partial(int, "x"), partial(sys.exit, 3), partial(time.sleep, 60), partial(dict, a=1)]
    finished = workers.run(call, tasks, warm_up=dict, jobs=1, timeout=0.5)
    failed, died, hung, sound = (record for _, record in finished)
    assert "ValueError" in failed["error"]
    assert "exit code 3" in died["error"]
    assert "stopped" in hung["error"]
    assert sound == {"a": 1}
    assert os.environ["OMP_NUM_THREADS"] == "1"


def test_a_failed_warm_up_ends_the_run():
    with pytest.raises(workers.WarmUpError, match="ValueError"):
        list(workers.run(call, [dict], warm_up=partial(int, "x"), jobs=1, timeout=5))
