"""Models made by hand, for the tests that need no search."""

from collections.abc import Sequence

from torchgp import Expression, Member, Model, Result


def model_of(
    *formulas: str, variables: Sequence[str] = ("a", "b"), target: str = "y", pick: int = -1
) -> Model:
    front = tuple(
        Member(Expression.parse(formula, variables), loss=0.1**rank, r2=1 - 0.1**rank)
        for rank, formula in enumerate(formulas)
    )
    result = Result(front, pick % len(front), 7, 2800, 42, "generations")
    return Model(result, target, {"generations": 7}, tuple(variables), (target,))
