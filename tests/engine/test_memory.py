import numpy as np
import pytest
import torch

from oracle import VARIABLES, inputs
from torchgp import Population, Regression
from torchgp.engine.codes import CONSTANT
from torchgp.engine.linking import link
from torchgp.engine.torch_backend import TorchBackend


class SmallDevice(TorchBackend):
    def __init__(self, cells):
        super().__init__()
        self.cells = cells

    def run(self, programs, columns):
        if len(programs.trees) * columns.shape[1] > self.cells:
            raise torch.OutOfMemoryError
        return super().run(programs, columns)


def test_a_device_that_runs_out_halves_the_piece_and_goes_on():
    programs, X = (
        Population.parse([f"{k}.5*sin(x0) + x1" for k in range(9)], VARIABLES),
        inputs(3000),
    )
    linked, data = link(programs, programs.codes == CONSTANT), programs.data(X, X[:, 2])
    assert torch.allclose(SmallDevice(500).gram(linked, data), TorchBackend().gram(linked, data))
    assert torch.allclose(
        SmallDevice(500).jacobian(linked, data), TorchBackend().jacobian(linked, data)
    )
    with pytest.raises(torch.OutOfMemoryError):
        SmallDevice(0).gram(linked, data)


def test_a_float32_table_is_used_where_it_lies():
    table = inputs(100).astype(np.float32)
    table.flags.writeable = False
    problem = Regression(table[:, :2], table[:, 2])
    assert np.shares_memory(problem.X.numpy(), table) and np.shares_memory(problem.y.numpy(), table)
