import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from scipy.special import erfinv

from oracle import VARIABLES, evaluate, formulas, inputs, is_steady
from torchgp.engine.codes import CONSTANT
from torchgp.engine.devices import resolve_backend
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.engine.threads import threads
from torchgp.errors import DataError, DeviceError
from torchgp.fitting.losses import resolve_loss
from torchgp.fitting.objective import RowObjective
from torchgp.language.expression import Expression
from torchgp.language.losses import LOGISTIC, LOSSES
from torchgp.language.operators import OPERATORS, Operator

SIZES = [0, 1e-320, 1e-42, 1e-30, 1e-9, 0.1, 0.5, 0.999999, 1, 1.5, math.pi / 2, 2, 3, math.pi]
SIZES += [20, 87, 88.7, 89.2, 103, 709, 710.2, 744, 1e4, 3e5, 1e9, 1e14, 1e22, 3e38, 1e300]
EDGES = [sign * size for size in [*SIZES, math.inf] for sign in (1, -1)] + [math.nan]


def call(op):
    return f"{op.name}({', '.join(VARIABLES[: op.arity])})"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", OPERATORS.values(), ids=OPERATORS)
def test_every_operator_at_edge_and_ordinary_values(op, dtype, target):
    backend, device = target
    edges = np.array([(a, b, 7) for a, b in itertools.product(EDGES, EDGES)])
    with np.errstate(all="ignore"):
        X = np.vstack(
            [edges[:: 1 if op.arity > 1 else len(EDGES)], inputs(500, -1, 1), inputs(500, -30, 30)]
        ).astype(dtype)
    programs = Population.parse([call(op)], VARIABLES, device)
    (expression,) = programs.expressions()
    actual = programs.evaluate(X, backend)[0].cpu().numpy()
    with np.errstate(all="ignore"):
        expected = evaluate(expression, X.astype(np.float64)).astype(dtype)
        ulps = 6 + (op.name in ("pow", "cbrt")) * 3 * np.nan_to_num(
            abs(np.log(abs(expected))), 0, 0, 0
        )
        info = np.finfo(dtype)
        close = (
            abs(actual - expected) <= ulps * info.eps * abs(expected) + 4 * info.smallest_subnormal
        )
    same = (
        close & np.isfinite(expected) | (actual == expected) | np.isnan(actual) & np.isnan(expected)
    )
    if backend == "torch" and op.name in ("sinh", "cosh"):  # torch overflows slightly early
        same |= abs(expected) > info.max / 2
    assert same.all(), (X[~same][:5], actual[~same][:5], expected[~same][:5])


@given(expression=formulas())
def test_values_and_losses_match_the_plain_evaluator(expression, target):
    backend, device = target
    X = inputs()
    assume(is_steady(expression, X))
    y, weights, expected = X.sum(1), X[:, 0], evaluate(expression, X)
    programs = Population.parse([expression, "x0"], VARIABLES, device)
    assert np.allclose(programs.evaluate(X, backend)[0].cpu(), expected, rtol=1e-9, atol=1e-9)
    assert np.allclose(expression(X), expected, rtol=1e-9, atol=1e-9)
    loss = programs.mse(X, y, weights, backend)[0].item()
    assert loss == pytest.approx(np.average((y - expected) ** 2, weights=weights), rel=1e-7)


@pytest.mark.parametrize("op", OPERATORS.values(), ids=OPERATORS)
def test_gradients_match_finite_differences(op, target):
    backend, device = target
    arguments = ["0.4*x0 + 0.1", "0.7 - x1*0.2", "1.3*x2"][: op.arity]
    programs = Population.parse([f"1.5*{op.name}({', '.join(arguments)})", "2"], VARIABLES, device)

    def values(constants):
        return programs.with_constants(constants).evaluate(inputs(9), backend)

    assert torch.autograd.gradcheck(
        values, programs.constants.clone().requires_grad_(), fast_mode=True
    )


@pytest.mark.parametrize("rows", [1, 17, 700, 20_000])
def test_normal_equations_are_the_products_of_the_jacobian(rows, target):
    backend, device = target
    rows = min(rows, 300) if target == ("triton", "cpu") else rows  # its interpreter is slow
    texts = ["x0", "2", "1.5*sin(0.5*x0 + 2) - 3/(x1 + 0.2) + x2**1.2*0.1 + 4", "x1 - 2 - (1 - x2)"]
    programs, X = Population.parse(texts, VARIABLES, device), inputs(rows)
    data, linked = programs.data(X, X[:, 1], X[:, 2]), link(programs, programs.codes == CONSTANT)
    interpreter = resolve_backend(backend, programs.device)
    columns = interpreter.jacobian(linked, data).clone()
    columns[:, 0] = data.y.to(device) - columns[:, 0]
    expected = (columns * data.weights.to(device)) @ columns.mT
    gram = interpreter.gram(linked, data)
    assert torch.allclose(gram, expected, rtol=1e-10)

    damping = 0.1 * gram.diagonal(dim1=1, dim2=2)[:, 1:]
    step = interpreter.solve(gram, damping)
    matrix = gram[:, 1:, 1:] + damping.diag_embed()
    assert torch.allclose((matrix @ step[..., None])[..., 0], gram[:, 0, 1:], rtol=1e-8)


def test_a_repeated_slot_is_a_shared_constant(target):
    backend, device = target
    programs, X = Population.parse(["2*x0 + sin(2*x1) + 2"], VARIABLES, device), inputs()
    linked = link(programs, programs.codes == CONSTANT)
    shared = replace(linked, slots=linked.slots.clamp(max=1), parameters=linked.parameters[:, :1])
    jacobian = resolve_backend(backend, programs.device).jacobian(shared, programs.data(X))
    assert np.allclose(jacobian[0, 1].cpu(), X[:, 0] + X[:, 1] * np.cos(2 * X[:, 1]) + 1)


def test_defined_operators_are_expanded_with_their_constants_shared(target):
    backend, device = target
    fma = Operator("fma", 3, lambda a, b, c: a * b + c)
    bump = Operator("bump", 1, lambda a: (-a * a / 2).exp())
    texts = ["fma(bump(1.5*x0), x1, fma(2, x2, bump(bump(x0))))", "x0", "bump(0.3)"]
    programs, X = Population.parse(texts, VARIABLES, device, [fma, bump]), inputs(9)
    expected = [expression(X) for expression in programs.expressions()]
    assert np.allclose(programs.evaluate(X, backend).cpu(), np.array(expected))
    assert torch.autograd.gradcheck(
        lambda constants: programs.with_constants(constants).evaluate(X, backend),
        programs.constants.clone().requires_grad_(),
        fast_mode=True,
    )


def test_an_operator_that_cannot_be_traced_runs_on_torch_with_autograd():
    odd, X = Operator("odd", 1, torch.erfinv), inputs(9, 0.1, 0.9)
    programs = Population.parse(["2*odd(0.5*x0)"], VARIABLES, operators=[odd])
    assert np.allclose(programs.evaluate(X)[0], 2 * erfinv(0.5 * X[:, 0]))
    assert torch.autograd.gradcheck(
        lambda constants: programs.with_constants(constants).evaluate(X),
        programs.constants.clone().requires_grad_(),
    )
    with pytest.raises(DeviceError, match='"odd" cannot be traced'):
        programs.evaluate(X, "numba")


def test_an_untaken_branch_harms_neither_value_nor_gradient(target):
    backend, device = target
    programs, X = (
        Population.parse(["if(x0 > 0, 2*sqrt(3*x0), 5*x0)"], VARIABLES, device),
        inputs(40, -1, 1),
    )
    programs.constants.requires_grad_()
    values, x = programs.evaluate(X, backend), X[:, 0]
    assert np.allclose(values.detach().cpu()[0], np.where(x > 0, 2 * np.sqrt(3 * abs(x)), 5 * x))
    values.sum().backward()
    roots = np.sqrt(3 * x[x > 0]).sum()
    slopes = programs.constants.grad[programs.is_constant].tolist()
    assert slopes == pytest.approx([0, roots, roots / 3, x[x <= 0].sum()])


@pytest.mark.parametrize("name", [*LOSSES, "logistic", "function"])
def test_each_loss_and_its_gradient_match_the_textbook(name, target):
    backend, device = target
    X = inputs(50)
    y = torch.tensor(X[:, 1] > 1 if name == "logistic" else X[:, 1] + 0.5, dtype=torch.float64)
    weights, constants = torch.tensor(X[:, 2]), torch.tensor([1.1, 0.4]).double().requires_grad_()
    p = constants[0] * torch.tensor(X[:, 0]) + constants[1]
    textbook = {
        "squared": (p - y) ** 2,
        "absolute": (p - y).abs(),
        "huber": F.huber_loss(p, y, "none", delta=0.3),
        "quantile": torch.maximum(0.8 * (y - p), 0.2 * (p - y)),
        "relative": (p / y - 1) ** 2,
        "poisson": 2 * (y * (y / p).log() - y + p),
        "logistic": F.binary_cross_entropy_with_logits(p, y, reduction="none"),
        "function": (p - y).cosh().log(),
    }
    expected = (textbook[name] * weights).sum() / weights.sum()
    expected.backward()

    given = (lambda p, y: (p - y).cosh().log()) if name == "function" else name
    loss = LOGISTIC if name == "logistic" else resolve_loss(given, y, 0.3, 0.8)
    programs = Population.parse(["1.1*x0 + 0.4"], VARIABLES, device)
    linked = link(programs, programs.codes == CONSTANT).at(constants.detach()[None].to(device))
    data = programs.data(X, y, weights).changed(loss=loss)
    objective = RowObjective([(linked, data)], programs.backend(backend))
    found, slope = objective.slope(objective.start)
    assert [found.item(), objective.loss(objective.start).item()] == pytest.approx(
        [expected.item()] * 2
    )
    assert torch.allclose(slope[0].cpu(), constants.grad)


def test_what_is_not_finite_has_infinite_loss(target):
    backend, device = target
    programs = Population.parse(
        ["log(x0)", "1/(x0 - x0)", "exp(exp(9*x0))", "x0"], VARIABLES, device
    )
    X = inputs(100, -3, 3)
    assert programs.mse(X, X[:, 0], backend=backend).tolist() == [math.inf] * 3 + [0]


def test_threads_change_no_bit():
    texts = [f"sin({k}*x0) + x1/{k + 1}.5" for k in range(64)]
    programs, X = Population.parse(texts, VARIABLES), inputs(50_000).astype(np.float32)
    losses = []
    for count in (1, 2):
        with threads(count):
            losses.append(programs.mse(X, X[:, 2]))
    assert torch.equal(*losses)


def test_mistakes_are_named():
    programs = Population.parse([Expression.parse("x1", VARIABLES)], VARIABLES)
    with pytest.raises(DataError, match="2 columns, for 3 variables"):
        programs.evaluate(inputs(columns=2))
    with pytest.raises(DataError, match="one value for each of the 37 rows"):
        programs.mse(inputs(), np.ones(5))
    with pytest.raises(DeviceError, match="unknown back end"):
        programs.evaluate(inputs(), backend="opencl")
    with pytest.raises(DeviceError, match="is not there"):
        programs.parse(["x0"], VARIABLES, device="cuda:99")
