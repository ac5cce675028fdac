"""How much a formula's fit depends on each variable."""

import numpy as np

from torchgp.io.model import Model
from torchgp.report import panels
from torchgp.report.panels import BLUE, Panel, labels, tooltip
from torchgp.report.rows import Rows, predictions, used_inputs
from torchgp.report.scales import LINEAR, Scale

_SHUFFLED_ROWS = 4000  # a small table is shuffled several times, which steadies the figures
_MAX_BARS = 12


@np.errstate(all="ignore")
def importances(
    model: Model, rows: Rows, output: int | None = None, scale: Scale = LINEAR
) -> dict[str, float]:
    """Each variable's share of the rise in squared error when one column at a time is shuffled.

    The error is that of one target along its `scale`, or of a classifier's probabilities. The
    largest comes first.
    """
    rows = rows.subset(~rows.set_aside)
    chance, repeats = np.random.default_rng(0), max(1, _SHUFFLED_ROWS // len(rows))
    again = np.tile(np.arange(len(rows)), repeats)
    X, groups = rows.X[again], None if rows.groups is None else rows.groups[again]
    chosen = slice(None) if output is None else [output]
    actual = scale.position(rows.y[again][:, chosen])
    unit = np.abs(actual).max() or 1.0  # so that squares neither overflow nor vanish

    def errors() -> np.ndarray:
        predicted = scale.position(predictions(model, X, groups)[:, chosen])
        return (((predicted - actual) / unit) ** 2).sum(1)

    before, rises = errors(), np.zeros(len(model.variables))
    for column in used_inputs(model, output):
        original = X[:, column].copy()
        X[:, column] = chance.permutation(original)
        rise = errors() - before
        rises[column] = max(0.0, rise[np.isfinite(rise)].sum() / max(1, np.isfinite(rise).sum()))
        X[:, column] = original
    shares = rises / (rises.sum() or 1.0)
    return {model.variables[i]: float(shares[i]) for i in np.argsort(-shares, kind="stable")}


def importance_panel(model: Model, by_name: dict[str, float], output: int | None = None) -> Panel:
    """Bars of the `importances`."""
    found = list(by_name.items())
    names, shares = [name for name, _ in found[:_MAX_BARS]], [s for _, s in found[:_MAX_BARS]]
    used = {model.variables[column] for column in used_inputs(model, output)}
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": shares,
        "y": list(range(len(names))),
        "width": min(0.7, 0.12 * len(names)),
        "text": [f"{s:.1%}" if n in used else "unused" for n, s in found[:_MAX_BARS]],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": BLUE},
        "hovertext": labels(names, 100),
        "hovertemplate": tooltip("%{hovertext}: %{text}"),
        "showlegend": False,
    }
    layout = panels.axes(
        "share of the error",
        "",
        xaxis={
            "tickformat": ".0%",
            "range": [0, 1.24 * shares[0] or 1],
            "dtick": 0.1 if 0 < shares[0] < 0.4 else 0.25,
        },
        yaxis=panels.ticks(labels(names, 18))
        | {"range": [len(names) - 0.5, -0.5], "ticklabelstandoff": 4},
    )
    note = f"; the first {len(names)} of {len(found):,}" * (len(found) > len(names))
    note = f"when one input is shuffled{note}"
    return Panel("Importance", [bars], layout, note, in_paper=False)
