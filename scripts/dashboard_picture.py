"""Writes the README's picture: the dashboard, part of the way through a real search."""

import io
import re
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.terminal_theme import MONOKAI

from torchgp import Progress, Regression, Run, Settings
from torchgp.display.dashboard import Dashboard

PICTURE = Path(__file__).parents[1] / "docs" / "pictures" / "dashboard.svg"
SHOWN, GENERATIONS = 65, 100


def main() -> None:
    rng = np.random.default_rng(0)
    a, w, t = X = rng.uniform([1, 1, 0], [3, 2, 8], (1000, 3)).T
    x = a * np.exp(-0.25 * t) * np.cos(w * t + 0.6) + 0.4 * np.sqrt(w) + rng.normal(0, 0.05, 1000)
    problem = Regression(X.T, x, variables=["a", "w", "t"], target="x")
    screen = Console(file=io.StringIO(), record=True, force_terminal=True, width=112, height=30)

    def photograph(progress: Progress) -> bool:
        if progress.generation == SHOWN:
            screen.print(Dashboard(progress.snapshot()))
        return progress.generation >= SHOWN

    Run(problem, Settings(seed=0, generations=GENERATIONS)).execute(photograph)
    PICTURE.parent.mkdir(exist_ok=True)
    picture = screen.export_svg(title="torchgp", theme=MONOKAI)
    # Rich's page would fetch its font from another site.
    PICTURE.write_text(re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.DOTALL), "utf-8")


if __name__ == "__main__":
    main()
