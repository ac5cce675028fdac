"""Charts of the search itself: its front and its history."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchgp.language.front import Member, Result
from torchgp.report import panels
from torchgp.report.panels import BLUE, ORANGE, Panel, Trace, label, number, tooltip
from torchgp.report.scales import LossScale
from torchgp.report.scores import training_scores

DIGITS = 4
_TOOLTIP_FORMULA = 60
_LOWEST = "the lowest training loss of any formula"
_SYMBOLS = {"tie": "diamond", "guess": "square"}

History = Sequence[Mapping[str, Any]]
#: Each formula with what it is to the search: "pick", "tie", "guess", or "" for the others.
Listed = Sequence[tuple[Member, str]]


def listed(result: Result) -> Listed:
    """The front, the ties and the guesses, by size."""
    ties = {member.expression: member for member in result.ties}
    found = [
        (m, "pick" if m is result.best else "tie" * bool(ties.pop(m.expression, None)))
        for m in result.front
    ]
    found += [(m, "tie") for m in ties.values()] + [(m, "guess") for m in result.guesses]
    return sorted(found, key=lambda each: each[0].size)


def front_panel(members: Listed, result: Result, targets: Sequence[str]) -> Panel:
    """The first trace is the ring round the pick, which the page moves.

    Each point's `customdata` is its place among the `members`.
    """
    sizes, losses = np.array([(member.size, member.loss) for member, _ in members]).T
    held_out = np.array([member.validation_loss for member, _ in members], np.float64)
    scale, roles = LossScale(np.r_[losses, held_out]), np.array([role for _, role in members])
    tips = [
        "<br>".join(
            [label(m.expression.format(m.digits(DIGITS)), _TOOLTIP_FORMULA)]
            + [label(f"{name}: {text}", 80) for name, text in training_scores(m, targets).items()]
        )
        for m, _ in members
    ]

    def series(name: str, chosen: Any, values: Any, **style: Any) -> Trace:
        places = np.flatnonzero(chosen)
        points = {"x": sizes[places], "y": scale(values[places]), "customdata": places.tolist()}
        words = {"text": [tips[place] for place in places], "hovertemplate": tooltip("%{text}")}
        return {"type": "scatter", "mode": "lines+markers", "name": name} | points | words | style

    ring = panels.line(sizes[roles == "pick"], scale(losses[roles == "pick"]), ORANGE)
    marker = {"symbol": "circle-open", "size": 18, "color": ORANGE, "line": {"width": 3}}
    on_front = [any(member is each for each in result.front) for member, _ in members]
    steps = {"color": BLUE, "shape": "hv", "width": 1.5}
    data = [ring | {"mode": "markers", "marker": marker}]
    data.append(series("training", on_front, losses, line=steps, marker={"size": 8}))
    if not np.isnan(held_out).all():
        style = {"color": panels.colour(2), "dash": "dot", "width": 1.5}
        data.append(series("validation", on_front, held_out, line=style))
    for index, (role, symbol) in enumerate(_SYMBOLS.items(), 3):
        if role in roles:
            marker = {"symbol": symbol, "size": 9, "color": panels.colour(index)}
            data.append(series(role, roles == role, losses, mode="markers", marker=marker))
    layout = scale.layout("size (nodes)", "loss" if len(data) > 2 else "training loss")
    layout["showlegend"] = len(data) > 2
    layout["xaxis"] |= whole_numbers(np.ptp(sizes))
    return Panel("The front", data, layout)


def history_panels(history: History) -> list[Panel]:
    """The best loss, and then whatever else the run recorded."""
    kept = [history[index] for index in panels.thinned(len(history))]

    def column(name: str) -> Any:
        return np.array([entry.get(name) for entry in kept], np.float64)

    def series(name: str, values: Any, index: int, heights: Any) -> Trace:
        return {
            "type": "scatter",
            "mode": "lines+markers" if len(kept) <= 60 else "lines",
            "x": column("generation"),
            "y": heights,
            "line": {"color": panels.colour(index), "width": 2},
            "marker": {"size": 5},
            "text": [
                f"generation {entry['generation']:,}<br>{name}: {number(value)}<br>{_cost(entry)}"
                for entry, value in zip(kept, values, strict=True)
            ],
            "hovertemplate": tooltip("%{text}"),
            "showlegend": False,
        }

    losses = column("best_loss")
    scale = LossScale(losses)
    best = series("best loss", losses, 0, scale(losses))
    found = [Panel("Fitness history", [best], scale.layout("generation", "best loss"), _LOWEST)]
    for index, name in enumerate(("mean size", "diversity"), 2):
        if np.isfinite(values := column(name.replace(" ", "_"))).any():
            layout = panels.axes("generation", name, yaxis={"rangemode": "tozero"})
            found.append(Panel(name.capitalize(), [series(name, values, index, values)], layout))
    for panel in found:
        panel.layout["xaxis"] |= whole_numbers(len(history))
        panel.layout["hoverdistance"] = 60
    return found


def whole_numbers(span: float) -> dict[str, Any]:
    return {"dtick": 1} if span < 8 else {}


def _cost(entry: Mapping[str, Any]) -> str:
    units = {"elapsed": "{:,.2f} s", "evaluations": "{:,} formulas scored"}
    return ", ".join(text.format(entry[key]) for key, text in units.items() if entry.get(key))
