import numpy as np
import pytest
import torch

from oracle import inputs
from searching import best, search
from torchgp import (
    Classification,
    CustomProblem,
    DataError,
    Regression,
    Search,
    Settings,
    SettingsError,
)

X = inputs(120, 1, 3, columns=2)
INPUTS, TARGET = torch.tensor(X), torch.tensor(2.5 * X[:, 0] * X[:, 1])


def test_targets_of_any_size_each_get_their_formula():
    member = best(Regression(X, np.column_stack([1e6 * X[:, 0] * X[:, 1], 1e-3 * np.sin(X[:, 1])])))
    assert member.expression.format(6) == "1e+06*x0*x1; 0.001*sin(x1)"


@pytest.mark.parametrize("count", [2, 4])
def test_a_classifier_reports_its_own_weighted_log_loss_and_accuracy(count):
    places = np.digitize(X[:, 0] + 0.2 * np.cos(np.arange(120)), np.linspace(1, 3, count + 1)[1:-1])
    labels = np.array(list("abcd"))[places]
    weights = np.where(labels == "a", 3, 1)
    front = search(Classification(X, labels, class_weight={"a": 3}), 4).result().front
    for member in front:
        scores = member.expression(X)
        scores = torch.tensor(np.column_stack([0 * scores, scores]) if count == 2 else scores)
        losses = -scores.log_softmax(1)[range(120), places]
        assert member.loss == pytest.approx(np.average(losses, weights=weights))
        assert member.accuracy == np.mean(scores.argmax(1).numpy() == places)
    assert front[-1].accuracy > 0.75


def test_huge_equal_scores_do_not_pass_for_a_lead():
    problem = Classification(X, np.arange(120) % 3)
    found = search(problem, 3, template="k*x0; k*x0; k*x0", guess="1e20")
    assert found.result().best.loss == pytest.approx(np.log(3))


def test_a_classification_stops_at_an_accuracy():
    found = search(Classification(X, X[:, 0] > 2), stop_accuracy=0.9, polish=False, guided_sites=0)
    assert found.stop_reason in ("loss", "exact") and found.result().best.accuracy >= 0.9


def numpy_residuals(outputs):
    return outputs.numpy() - TARGET.numpy()


@pytest.mark.parametrize(
    "problem",
    [
        CustomProblem(lambda f: (f - TARGET).square().mean(1), INPUTS),
        CustomProblem(lambda f: (f - TARGET).square().mean(1) - 7, INPUTS, lowest=-7),
        CustomProblem(numpy_residuals, INPUTS),
        CustomProblem.stepwise(
            lambda p: p(INPUTS[:9].repeat(len(p), 1, 1)) - TARGET[:9], ["x0", "x1"]
        ),
        CustomProblem.per_individual(lambda f: f(X[:9]) - TARGET[:9].numpy(), ["x0", "x1"]),
    ],
    ids=["loss", "negative", "residuals", "steps", "individual"],
)
def test_constants_are_refined_through_a_fitness(problem):
    member = best(problem, 4, operators="add mul", max_size=5, population_size=40)
    assert member.expression(X) == pytest.approx(TARGET.numpy(), rel=1e-6)
    assert member.loss == pytest.approx(problem.lowest, abs=1e-9)


@pytest.mark.parametrize(
    ("fitness", "cause"),
    [
        (lambda f: f.sum(), r"for 5 it gave the shape \(\)"),
        (lambda f: f.sum(0), r"shape \(120,\)"),
        (lambda f: None, "must return numbers"),
        (lambda f: -f.abs().sum(1), "lowest"),
    ],
)
def test_a_fitness_that_returns_the_wrong_thing_is_refused_by_name(fitness, cause):
    with pytest.raises(SettingsError, match=f'"<lambda>".*{cause}'):
        Search(CustomProblem(fitness, INPUTS))


def test_an_error_in_a_fitness_keeps_its_traceback_and_the_best_so_far():
    def fitness(outputs):
        if broken:
            raise ZeroDivisionError
        return outputs - TARGET**3

    broken = False
    found = Search(
        CustomProblem(fitness, INPUTS), Settings(population_size=30, guided_sites=0, seed=0)
    )
    with pytest.raises(ZeroDivisionError) as error:
        for _ in found:
            broken = True
    assert error.traceback[-1].name == "fitness"
    assert found.result(polished=False).best.r2 > 0.5


def test_groups_of_different_sizes_share_a_form():
    groups, slopes = (
        np.repeat(["a", "b", "c"], [10, 30, 80]),
        np.repeat([1.0, 2.0, -30.0], [10, 30, 80]),
    )
    member = best(Regression(X, slopes * X[:, 0] ** 2, groups=groups), 4)
    assert str(member.expression) == "c1*x0**2"
    assert [member.groups[name][0] for name in "abc"] == pytest.approx([1, 2, -30])


@pytest.mark.parametrize(
    ("y", "cause"), [(np.ones(120), "one class"), (X[:, 0], "120"), ([None, "a"] * 60, "missing")]
)
def test_labels_that_make_no_classes_are_refused(y, cause):
    with pytest.raises(DataError, match=cause):
        Classification(X, y)
