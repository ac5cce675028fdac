"""Levenberg-Marquardt as an optimiser, for any objective."""

import torch
from torch import Tensor

from torchgp.engine.data import as_array
from torchgp.engine.levenberg_marquardt import Floats, descend
from torchgp.fitting.objective import Effort, Objective, Optimum


def levenberg_marquardt(objective: Objective, effort: Effort) -> Optimum:
    """Within the back end where it can be, and else a step at a time."""
    if (found := objective.fused_levenberg_marquardt(effort)) is not None:
        return found

    def there(values: Floats) -> Tensor:
        return torch.from_numpy(values).to(objective.start.device)

    def equations(parameters: Floats, ceiling: Floats | None) -> Floats:
        limit = None if ceiling is None else there(ceiling)
        return as_array(objective.gram(there(parameters), limit))

    def solve(gram: Floats, added: Floats) -> Floats:
        return as_array(objective.backend.solve(torch.from_numpy(gram), torch.from_numpy(added)))

    def confined(parameters: Floats) -> Floats:
        return as_array(objective.confined(there(parameters)))

    method = objective.descent(effort), effort.check, confined
    return objective.optimum(
        *map(there, descend(as_array(objective.start), equations, solve, *method))
    )
