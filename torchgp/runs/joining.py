"""Whether torchrun started this process. One that it did not start loads no torch here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchgp.runs.ranks import Ranks


@contextmanager
def joined_ranks() -> "Iterator[Ranks | None]":
    """The ranks, where torchrun started this process as one of several."""
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", "1")) < 2:
        yield None
        return

    import torch.distributed as dist

    from torchgp.runs.ranks import STARTING, Ranks

    dist.init_process_group("gloo", timeout=STARTING)
    try:
        yield Ranks()
    finally:
        dist.destroy_process_group()
