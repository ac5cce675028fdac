import math

import tables


def fits(name: str, *scores: float) -> list[dict]:
    run = {"tool": "tool", "budget": 5, "name": name, "size": 10}
    return [run | {"split": split, "r2": score} for split, score in enumerate(scores)]


def test_runs_are_compared_on_the_splits_that_both_have():
    ours = fits("a", 0.9, 0.1, 0.1) + fits("b", -math.inf) + fits("c", 0.5)
    text = tables.comparison(ours, fits("a", 0.904) + fits("b", 0.2))
    assert "Level or ahead on 1 of 2 sets" in text
    assert "below zero on 1 of 2 sets and 1 of 2 fits" in text
