import pickle

import numpy as np
import pytest
import torch

from export_cases import NAMES, OWN, X, assert_same, formulas
from torchgp import Expression, Operator, to_torch

ROWS = torch.from_numpy(X)


def test_the_module_equals_predict():
    opaque = Expression.parse("h(2, a)", NAMES, [Operator("h", 2, torch.hypot)])
    for expression in [*formulas(), opaque]:
        assert_same(to_torch(expression)(ROWS).detach(), expression)


def test_the_module_trains_its_constants_but_not_whole_exponents():
    module = to_torch(Expression.parse("2*a**4", ("a", "b")))
    values = module(torch.tensor([[-1.0, 0.0], [2.0, 0.0]]))
    values.sum().backward()
    assert values.dtype == torch.float32
    assert [parameter.grad.tolist() for parameter in module.parameters()] == [[17, 0]]


def test_calls_of_a_function_share_its_constants_and_named_ones_stay():
    truth = Expression.parse("f(a) + g*f(b) + 0.5 where f(x) = 1.5*x", NAMES, OWN)
    module = to_torch(truth.with_constants([0, 1]))
    for _ in range(3):  # Newton's steps on a quadratic
        module.zero_grad()
        (module(ROWS) - torch.from_numpy(truth(X))).square().sum().backward()
        slopes = torch.from_numpy(np.c_[np.ones(len(X)), X[:, 0] + 9.81 * X[:, 1]])
        module.constants.data -= torch.linalg.solve(2 * slopes.T @ slopes, module.constants.grad)
    assert module.formula().constants == pytest.approx(truth.constants)


@pytest.mark.parametrize(
    "text",
    [
        "if(a > 0, sqrt(1.5*a), 2.5*b)",
        "if(a <= 0, 2.5*b, if(b > 0, log(1.5*a*b), 0.5/a))",
        "f(a, sqrt(1.5*a)) where f(x, y) = if(x > 0, y*y*2.5, x)",
    ],
)
def test_an_untaken_branch_harms_neither_value_nor_gradient(text):
    expression = Expression.parse(text, NAMES)
    module, rows = to_torch(expression), ROWS.clone().requires_grad_()
    module(rows).sum().backward()
    assert rows.grad.isfinite().all()
    for gradient, step in zip(module.constants.grad, np.eye(len(module.constants)), strict=True):
        if expression.constants[step.argmax()] != 0:  # a threshold has a jump
            up, down = (
                expression.with_constants(expression.constants + step * h) for h in (1e-6, -1e-6)
            )
            assert gradient.item() == pytest.approx((up(X) - down(X)).sum() / 2e-6, abs=1e-5)


def test_the_module_moves_pickles_and_exports():
    expression = Expression.parse("if(a > 0, log(a), f(b))*g; 2 where f(x) = 0.5*x", NAMES, OWN)
    module = pickle.loads(pickle.dumps(to_torch(expression)))
    shapes = ({0: torch.export.Dim("rows")},)
    exported = torch.export.export(module, (ROWS[:7],), dynamic_shapes=shapes).module()
    assert_same(exported(ROWS).detach(), expression)
    values = module.to("meta", torch.float32)(ROWS.float().to("meta"))
    assert (values.device.type, values.shape) == ("meta", (len(X), 2))
