"""Guided mutation's numbers, against plain least squares and finite differences."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from torchgp import Population, Regression, Settings
from torchgp.engine.kernels import kernel
from torchgp.engine.torch_backend import TorchBackend
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided import sites
from torchgp.evolution.guided.library import Library
from torchgp.evolution.guided.proposals import ORDINARY, Proposer
from torchgp.evolution.guided.pursuit import pursue
from torchgp.evolution.guided.regressions import best_fits

X = np.random.default_rng(0).uniform(1, 3, (60, 3))
A, B, C = X.T
TERMS = ["x0", "x1", "x2", "x0*x1", "x0/x2", "x1*x1", "sin(x2)", "x1*x2", "1/x0", "exp(x1)"]


def left_by(columns, target):
    design = np.column_stack(columns)
    return np.sum((target - design @ np.linalg.lstsq(design, target)[0]) ** 2)


def regressions(seed, count=3, rows=40, entries=30):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(entries, rows))
    columns = (columns / np.linalg.norm(columns, axis=1, keepdims=True)).astype(np.float32)
    lever, fixed = rng.uniform(0.5, 2, (count, rows)), rng.normal(size=(count, 2, rows))
    return rng.normal(size=(count, rows)), lever, fixed, columns


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_each_step_of_the_pursuit_takes_the_entry_that_leaves_least(seed):
    target, lever, fixed, columns = arrays = regressions(seed)
    starts = torch.tensor([[0, 2]] * len(target))
    handicap = torch.ones(len(target), len(columns), dtype=torch.float32)
    found = pursue(*map(torch.from_numpy, arrays), handicap, starts, 4, TorchBackend())
    for site, searches in enumerate(found.view(len(target), 2, 4).tolist()):
        for rank, entries in zip([0, 2], searches, strict=True):
            taken = list(fixed[site])
            for step, entry in enumerate(entries):
                left = [left_by([*taken, lever[site] * c], target[site]) for c in columns]
                assert left[entry] == pytest.approx(sorted(left)[0 if step else rank], rel=1e-4)
                taken.append(lever[site] * columns[entry])


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_nested_fits_are_least_squares(seed):
    target, lever, fixed, columns = regressions(seed)
    entries, counts = np.arange(12).reshape(3, 4), np.array([0, 1, 4])
    solution, left = kernel("pursuit", "nested_fits")(
        torch.from_numpy(target), fixed, lever, columns, entries, counts, np.zeros(6, bool), 0.1, 0
    )
    for site, chosen in enumerate(entries):
        for fit, count in enumerate(counts):
            design = [*fixed[site], *(lever[site] * columns[chosen[:count]])]
            expected = np.linalg.lstsq(np.column_stack(design), target[site])[0]
            assert solution[site, fit].numpy() == pytest.approx(np.pad(expected, (0, 4 - count)))
            share = left_by(design, target[site]) / np.sum(target[site] ** 2)
            assert float(left[site, fit]) == pytest.approx(share)


class Workbench:
    def __init__(self, y):
        self.env = env = Environment(Regression(X, y), Settings(seed=0), 0)
        self.y, self.context = torch.from_numpy(y), (env.table, env.grammar, env.backend)

    def trees(self, texts):
        parsed = Population.parse(texts, self.env.problem.variables).expressions()
        return Population.of(parsed, self.env.grammar.vocabulary, "cpu")

    def library(self, texts, is_factor=False):
        return Library.of(self.trees(texts), is_factor, *self.context)

    def site(self, parent, node, join, view, linearised=False):
        move, ones = (sites.Move(join, view, linearised, 1),), torch.ones_like(self.y)[None]
        place, first = torch.tensor([node]), torch.tensor([0])
        return sites.pose(
            self.trees([parent]), place, move, first, self.y[None], ones, *self.context
        )


def test_a_site_weighs_each_row_by_the_derivative_of_the_formula_there():
    y = np.exp(A + 0.01 * B) * C
    site = Workbench(y).site("exp(x0)*x2", 0, sites.ADD_TO, sites.PLAIN, linearised=True)
    slope = (np.exp(A + 1e-6) - np.exp(A - 1e-6)) / 2e-6 * C
    assert site.lever[0].numpy() == pytest.approx(slope, rel=1e-6)
    assert site.target[0].numpy() == pytest.approx(y - np.exp(A) * C)


@pytest.mark.parametrize(
    ("view", "y"),
    [
        (sites.PLAIN, A * (2 + 3 * B * C)),
        (sites.RECIPROCAL, A / (2 + 3 * B * C)),
        (sites.ROOT, A * (2 + 3 * B * C) ** 0.5),
        (sites.RECIPROCAL_ROOT, A * (2 + 3 * B * C) ** -0.5),
        (sites.SQUARE, A * (2 + 3 * B * C) ** 2),
    ],
    ids=lambda each: getattr(each, "form", ""),
)
def test_through_the_right_view_the_missing_factor_is_one_entry(view, y):
    bench = Workbench(y)
    site = bench.site("x0", 0, sites.MULTIPLY, view)
    assert (site.target / site.lever)[0].numpy() == pytest.approx(2 + 3 * B * C)
    fits = best_fits(site, bench.library(TERMS), None, 1, (1,), bench.env.rng(0), bench.env.backend)
    assert [TERMS[entry] for entry in fits.entries[0]] == ["x1*x2"]
    assert [fits.offset.item(), fits.coefficients.item()] == pytest.approx([2, 3], rel=1e-5)


@pytest.mark.parametrize(
    ("y", "products"),
    [(A * (1.5 * np.sin(C) - 4 * A * B), False), (-2.5 * A**3 * np.sqrt(B) / np.sin(C), True)],
)
def test_a_child_is_the_law_before_any_refinement(y, products):
    bench = Workbench(y)
    env, terms = bench.env, bench.library(TERMS)
    factors, bases = bench.library(["sin(x2)", "x0 + x1"], True), bench.library(TERMS[:3], True)
    proposer = Proposer(
        env.grammar, env.backend, env.table, env.rng(0), terms, factors, bases, ORDINARY
    )
    parents, afresh = bench.trees(["x0"] * 20), torch.ones(20, dtype=torch.bool)
    children, _ = proposer.children(
        parents, afresh, 0 * afresh - 1, bench.y.expand(20, -1), None, products
    )
    errors = (children.evaluate(X) - bench.y).abs().amax(1).nan_to_num(torch.inf)
    assert errors.min() < 1e-4 * np.abs(y).max()
