"""Models made by hand, for the tests that need no search."""

from collections.abc import Sequence
from dataclasses import replace

from torchgp import Expression, Member, Model, Operator, Result
from torchgp.language.front import Uncertainty


def model_of(
    *formulas: str,
    variables: Sequence[str] = ("a", "b"),
    target: str = "y",
    pick: int = -1,
    operators: Sequence[Operator] = (),
) -> Model:
    front = tuple(
        Member(Expression.parse(formula, variables, operators), loss=0.1**rank, r2=1 - 0.1**rank)
        for rank, formula in enumerate(formulas)
    )
    result = Result(front, pick % len(front), 7, 2800, 42, "generations")
    return Model(result, target, {"generations": 7}, tuple(variables), (target,))


def with_members(model: Model, **changes) -> Model:
    front = tuple(replace(member, **changes) for member in model.front_)
    return replace(model, result=replace(model.result, front=front))


def team_of(*formulas: str, outputs: Sequence[str] = ("u", "v"), **more) -> Model:
    return replace(model_of(*formulas, target=", ".join(outputs), **more), outputs=tuple(outputs))


def classifier_of(*formulas: str, classes: Sequence = ("no", "yes"), **more) -> Model:
    outputs = tuple(map(str, classes[len(classes) == 2 :]))
    model = with_members(model_of(*formulas, **more), accuracy=0.75)
    return replace(model, task="classification", classes=tuple(classes), outputs=outputs)


def grouped_model() -> Model:
    """c1*a + c2, over the columns a and b, for each batch."""
    model = model_of("c1*a + c2", variables=("a", "b", "c1", "c2"))
    model = with_members(model, groups={"3": (2.0, 1.0), "=north": (-1.0, 0.5)})
    return replace(model, variables=("a", "b"), group="batch")


def uncertain_model() -> Model:
    """2.5*a + 1, whose slope has a standard error of 0.5 and whose offset was held."""
    known = Uncertainty(((0.25, 0.0), (0.0, 0.0)), noise=3.0, freedom=20)
    return with_members(model_of("2.5*a + 1"), uncertainty=known, reduced_chi2=1.25)


def one_of_each_kind() -> dict[str, Model]:
    operators = [
        Operator("bump", 1, lambda a: (-a * a).exp(), rarity=2.0),
        Operator("nand", 2, lambda a, b: ~(a & b)),
        Operator.constant("g", 9.81),
    ]
    return {
        "team": team_of(
            "1; 2",
            "f(a)*g; if(nand(a < 2, b < 2), bump(b), f(b)) where f(t) = t**2 + 0.5",
            operators=operators,
        ),
        "classifier": classifier_of("a; b; 2.5", classes=("cat", "dog", "émeu")),
        "groups": grouped_model(),
        "uncertainty": uncertain_model(),
    }
