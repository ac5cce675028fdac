"""The processes that torchrun starts, joined for one search."""

from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from torchgp.errors import RankLostError

#: Ranks wait this long for one that is still reading its table or compiling, and this long for
#: one that is searching. One whose process has ended is noticed at once.
STARTING, SEARCHING = timedelta(minutes=30), timedelta(seconds=45)


class Ranks:
    """Messages are a few kilobytes of plain numbers, so Gloo carries them whatever the device."""

    def __init__(self) -> None:
        self.rank, self.count = dist.get_rank(), dist.get_world_size()
        self._searching = dist.new_group(backend="gloo", timeout=SEARCHING)
        self._group = None

    def all_started(self) -> None:
        self.gather(torch.zeros(1))
        self._group = self._searching

    def gather(self, message: Tensor) -> Tensor:
        message = message.cpu().contiguous()
        received = [torch.empty_like(message) for _ in range(self.count)]
        try:
            dist.all_gather(received, message, self._group)
        except RuntimeError as error:
            raise RankLostError(
                f"rank {self.rank} lost contact with another rank, which has died or hangs"
            ) from error
        return torch.stack(received)
