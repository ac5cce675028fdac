"""The objective of programs that have parameters of their own for each group of rows."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import moved
from torchgp.engine.grouped import GroupedData, add_grams
from torchgp.engine.linking import Linked
from torchgp.fitting.objective import Effort, Objective, Optimum, fused

#: Numbers in a batch's normal equations. On a CPU they should stay in the cache.
_CELLS = {"cpu": 1 << 17, "cuda": 1 << 26}


class GroupObjective(Objective):
    """Groups share no parameter, so an optimiser sees each program once for each group.

    Each view is some rows, and the programs that predict their target. A loss is a sum over the
    group's rows, and not a mean.
    """

    def __init__(self, views: Sequence[tuple[Linked, GroupedData]], backend: Backend) -> None:
        programs, grouped = views[0]
        self.views, self.backend, self.total_weight = views, backend, 1
        self.start = programs.parameters.repeat(grouped.count, 1)
        self.precision = torch.finfo(grouped.dtype).eps

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        size = 1 + parameters.shape[1]
        return self._summed(parameters, ceiling, size, size if curvature else 1)

    def loss(self, parameters: Tensor) -> Tensor:
        return self._summed(parameters, None, 1, 1)[:, 0, 0]

    def fused_levenberg_marquardt(self, effort: Effort) -> Optimum | None:
        return fused(self, self.views, effort)

    def in_batches(self, minimise: Callable[[Objective], Optimum], counts: Tensor) -> Optimum:
        """Minimises programs with like `counts` of parameters together, with little padding."""
        groups = self.views[0][1].count
        parameters = self.start.unflatten(0, (groups, len(counts))).clone()
        loss, first_loss = parameters.new_empty(2, groups, len(counts))
        for places, most in like_counts(counts, groups, self.backend):
            views = [(p[places].at(p.parameters[places, :most]), rows) for p, rows in self.views]
            batch = GroupObjective(views, self.backend)
            batch.start = parameters[:, places, :most].flatten(0, 1)
            found = (each.unflatten(0, (groups, -1)) for each in minimise(batch))
            parameters[:, places, :most], loss[:, places], first_loss[:, places] = found
        return Optimum(parameters.flatten(0, 1), loss.flatten(), first_loss.flatten())

    def _summed(self, parameters: Tensor, ceiling: Tensor | None, *shape: int) -> Tensor:
        gram = parameters.new_zeros(len(parameters), *shape, device=self.backend.device)
        for programs, grouped in self.views:
            add_grams(self.backend, programs.at(parameters), grouped, ceiling, gram)
        return moved(gram, parameters.device)


def like_counts(counts: Tensor, groups: int, backend: Backend) -> Iterator[tuple[Tensor, int]]:
    """Batches of programs with like `counts` of parameters: their places, and the largest count."""
    cells = _CELLS[backend.device.type] // groups
    ordered, order = counts.sort(stable=True, descending=True)
    first = 0
    while first < len(order):
        most = int(ordered[first])
        last = first + max(cells // (1 + most) ** 2, 1)
        yield order[first:last], most
        first = last
