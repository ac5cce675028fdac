"""Makes the pictures of the tutorial and the worked study, from real runs. Needs Matplotlib.

python scripts/tutorial_pictures.py
"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from torchgp import SymbolicRegressor, paper_figure, read_training_table, tune

ROOT = Path(__file__).parents[1]
SIZE = (5, 2.8)  # inches


def save(figure: Figure, name: str) -> None:
    figure.savefig(ROOT / "docs" / "pictures" / name, dpi=150)


def draw_readings(table: pd.DataFrame) -> Figure:
    figure = Figure(SIZE, layout="constrained")
    axes = figure.add_subplot(xlabel="time (s)", ylabel="voltage (V)")
    for (resistance, rows), marker in zip(table.groupby("resistance"), "os^", strict=True):
        axes.plot(rows["time"], rows["voltage"], marker, markersize=4, label=f"{resistance} kΩ")
    axes.legend()
    return figure


def draw_front(model: SymbolicRegressor) -> Figure:
    figure = Figure(SIZE, layout="constrained")
    axes = figure.add_subplot(xlabel="size", ylabel="loss", yscale="log")
    axes.plot([each.size for each in model.front_], [each.loss for each in model.front_], ".-")
    pick = next(each for each in model.front_ if each.expression == model.expression_)
    axes.plot(pick.size, pick.loss, "*", markersize=13)
    label = f"the pick: {pick.expression.format(3)}"
    axes.annotate(label, (pick.size, pick.loss), (8, 8), textcoords="offset points")
    return figure


def draw_assay() -> Figure:
    table = read_training_table(ROOT / "examples" / "assay.csv", sigma="rate_sd", labels=["run"])
    rows, sigma, runs = (table.X, table.y), table.sigma, table.labels["run"]
    law = "rate = Vmax*conc/(Km + conc)"
    fit = tune(law, *rows, variables=table.variables, sigma=sigma, group=runs, shared=["Km"])
    return paper_figure(fit, *rows, sigma=sigma, groups=runs)


def main() -> None:
    table = pd.read_csv(ROOT / "examples" / "capacitor.csv")
    X, y = table.drop(columns="voltage"), table["voltage"]
    model = SymbolicRegressor(generations=20, random_state=0).fit(X, y)
    save(draw_readings(table), "capacitor-readings.png")
    save(draw_front(model), "capacitor-front.png")
    save(paper_figure(model, X, y), "capacitor-fit.png")
    save(draw_assay(), "assay.png")


if __name__ == "__main__":
    main()
