"""Charts of the search itself: its front and its history."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchgp.language.front import Member
from torchgp.report import panels
from torchgp.report.panels import BLUE, ORANGE, LossScale, Panel, Trace, label, number, tooltip

DIGITS = 4
_TOOLTIP_FORMULA = 60

History = Sequence[Mapping[str, Any]]


def scores(member: Member) -> dict[str, str]:
    """What is known of a formula's fit, by name."""
    found = {
        "size": str(member.size),
        "loss": number(member.loss),
        "R²": number(member.r2) if member.r2 < -9 else f"{member.r2:.5f}",
        "accuracy": "" if member.accuracy is None else f"{member.accuracy:.1%}",
        "validation loss": number(member.validation_loss),
        "reduced χ²": number(member.reduced_chi2),
    }
    if member.accuracy is not None:
        del found["R²"]
    return {name: text for name, text in found.items() if text}


def front_panel(front: Sequence[Member], pick: int) -> Panel:
    """The first trace is the ring round the pick, which the page moves."""
    sizes, losses = [member.size for member in front], [member.loss for member in front]
    held_out = np.array([member.validation_loss for member in front], np.float64)
    scale = LossScale(np.r_[losses, held_out])
    tips = [
        "<br>".join(
            [label(member.expression.format(DIGITS), _TOOLTIP_FORMULA)]
            + [f"{name}: {text}" for name, text in scores(member).items()]
        )
        for member in front
    ]
    shared = {"type": "scatter", "x": sizes, "text": tips, "hovertemplate": tooltip("%{text}")}
    shared |= {"mode": "lines+markers"}
    ring = panels.line([sizes[pick]], scale([losses[pick]]), ORANGE) | {"mode": "markers"}
    ring["marker"] = {"symbol": "circle-open", "size": 18, "color": ORANGE, "line": {"width": 3}}
    training = {"name": "training", "y": scale(losses), "marker": {"size": 8}}
    data = [ring, shared | training | {"line": {"color": BLUE, "shape": "hv", "width": 1.5}}]
    if validated := not np.isnan(held_out).all():
        style = {"color": panels.colour(2), "dash": "dot", "width": 1.5}
        data.append(shared | {"name": "validation", "y": scale(held_out), "line": style})
    layout = scale.layout("size (nodes)", "loss")
    layout["showlegend"] = validated
    layout["xaxis"] |= whole_numbers(max(sizes) - min(sizes))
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
    found = [Panel("Fitness history", [best], scale.layout("generation", "best loss"))]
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
