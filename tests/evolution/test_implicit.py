"""Implicit relations: their numbers against plain least squares, and the laws that they find."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from searching import search
from torchgp import Expression, Population, Regression, Settings
from torchgp.engine.editing import subtree
from torchgp.evolution.effort import WIDEST, breadth
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.contexts import gathered
from torchgp.evolution.guided.domains import protected
from torchgp.evolution.implicit.monomials import orders
from torchgp.evolution.implicit.relations import Relations
from torchgp.evolution.implicit.solving import solutions
from torchgp.language.algebra.writing import Writer
from torchgp.language.operators import OPERATORS

X = np.random.default_rng(0).uniform(0.5, 3, (200, 2))
A, B = X.T
NAMES = ["x0", "x1"]


def written(s):
    return Expression(Writer(OPERATORS).sum(s), tuple(NAMES))


@pytest.mark.parametrize(("atoms", "terms", "degree"), [(1, 9, 1), (3, 40, 1), (2, 30, 2)])
def test_monomials_are_distinct_and_follow_their_divisors(atoms, terms, degree):
    for order in orders(atoms, terms, degree).tolist():
        assert len(set(map(tuple, order))) == terms
        for place, (own, *others) in enumerate(order):
            lower = ([own, *others[:i], e - 1, *others[i + 1 :]] for i, e in enumerate(others) if e)
            assert all(each in order[:place] for each in lower)


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_each_step_of_pruning_drops_the_term_that_matters_least(seed):
    values, exponents = np.random.default_rng(seed).uniform(1, 2, (1, 3, 40)), orders(2, 8, 1)[:1]
    relations = Relations.of(values, exponents)
    columns = relations.columns[0].T
    slopes = (columns / relations.values[0, 0, :, None]).mean(0) * exponents[0, :, 0]

    def residual(kept):
        z = np.linalg.lstsq(columns[:, kept].T, slopes[kept])[0]
        return 1 / max(np.linalg.norm(z), 1e-300)

    errors, coefficients = relations.pruned(price=-1, floor=1e-300)
    kept = list(range(8))
    for error, w in zip(errors[0], coefficients[0], strict=True):
        assert w.nonzero()[0].tolist() == kept and error == pytest.approx(residual(kept))
        kept = min(([k for k in kept if k != gone] for gone in kept), key=residual)


def test_a_constant_inside_an_atom_converges_with_the_coefficients():
    y, rate = (1 + 2 * B) / (B + 3 * np.exp(-1.7 * A)), -1.0
    exponents = np.array([[[0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0], [1, 1, 0], [1, 0, 1]]])
    for _ in range(8):
        relations = Relations.of(np.array([[y, B, np.exp(rate * A)]]), exponents)
        rate += relations.step(np.array([[[0 * B], [A * np.exp(rate * A)]]]))[0, 1, 0]
    assert rate == pytest.approx(-1.7) and relations.error < 1e-12


@settings(max_examples=30)
@given(
    st.dictionaries(
        st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 2)),
        st.sampled_from([1.0, -1.0, 2.0, -0.37, 4.5]),
        min_size=2,
    ),
    st.booleans(),
)
def test_solutions_satisfy_their_relation(relation, exact):
    try:
        found = solutions(relation, [1, 1], exact)
    except ValueError:  # the root of a negative number
        return
    for t in (written(each)(X) for each in found):
        terms = np.array([c * t**i * A**j * B**k for (i, j, k), c in relation.items()])
        real = np.isfinite(t)
        assert (np.abs(terms.sum(0))[real] <= 1e-7 * np.abs(terms).sum(0)[real]).all()


def test_an_exact_relation_is_factored():
    square = {(0, 0): 1, (1, 0): 3.4, (0, 1): 1.2, (2, 0): 2.89, (1, 1): 2.04, (0, 2): 0.36}
    relation = {(1, *e): c for e, c in square.items()} | {(0, 1, 0): -5.0}
    (solution,) = solutions(relation, [1, 1], True)
    assert written(solution).format(4) == "5*x0/(1 + 1.7*x0 + 0.6*x1)**2"


@pytest.mark.parametrize(
    "y",
    [
        np.sqrt((3 + 1.3 * A * B**2) / (0.7 + A**2 * B + 2.2 * B)),
        (A + B + 0.6 + np.sqrt((A + B + 0.6) ** 2 - 3 * A * B)) / A,
    ],
)
def test_a_search_finds_algebraic_laws_only_with_relations(y):
    assert search(Regression(X, y), 20).stop_reason == "exact"
    assert search(Regression(X, y), 8, implicit=False).stop_reason == "generations"


def test_gathering_keeps_a_formulas_values_and_parts_what_is_plain_from_what_is_not():
    env = Environment(Regression(X, A), Settings(), 0)
    formula = "x0 - 0.37*exp(0.21*x1)*sin(1.7*x0)/x1**1.37 + 0.77"
    parents = Population.parse([formula] * 100, NAMES)
    contexts, node = gathered(parents, env.grammar, env.rng(0))
    assert contexts.evaluate(X).numpy() == pytest.approx(parents.evaluate(X).numpy())
    sites = subtree(contexts, node).evaluate(X).numpy()
    for part in (parents.evaluate(X)[0].numpy() - A, 0.37 * np.exp(0.21 * B) / B**1.37):
        assert np.isclose(sites, part).all(1).any()


def test_only_an_argument_that_is_negative_on_a_few_rows_is_protected():
    env = Environment(Regression(X, A), Settings(), 0)
    children = Population.parse(["sqrt(x0 - 0.6) + log(x1)", "sqrt(x0 - 2)"], NAMES)
    found = [str(each) for each in protected(children, env.table, env).expressions()]
    assert found == ["sqrt(abs(x0 - 0.6)) + log(x1)", "sqrt(x0 - 2)"]


def test_a_search_widens_on_misfit_and_not_on_noise():
    noise = np.random.default_rng(1).normal(0, 0.05, len(A))
    for y, widest in ((np.sqrt(A + B), WIDEST), (A * B + noise, 1)):
        found = search(Regression(X, y), 40, operators=["add", "mul"], max_size=15, guided_sites=4)
        assert breadth(found.state) == widest
