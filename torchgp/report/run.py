"""The page of one search."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from torchgp.export.plain import counted
from torchgp.io.model import load
from torchgp.language.operators import Operator
from torchgp.report.document import render
from torchgp.report.fit import targets_of
from torchgp.report.formula import MAX_TARGETS, formula_of, meaning
from torchgp.report.listings import Recipe, bounded, spelt
from torchgp.report.panels import shortened
from torchgp.report.search import front_panel, history_panels
from torchgp.report.source import record_of, rows_note, rows_of_run
from torchgp.runs.storage import SETTINGS

_MAX_FORMULAS, _MAX_VIEWS, _MIN_ROWS, _MAX_NAMED = 100, 400, 250, 6


class RunPage:
    def __init__(
        self,
        path: Path,
        data: str | os.PathLike[str] | None,
        decimal: str | None,
        operators: Iterable[Operator],
    ) -> None:
        self.path, self.model = path, load(path, operators)
        self.record = record_of(path) if (path / SETTINGS).exists() else None
        self.rows, self.origin = rows_of_run(self.model, self.record, data, decimal)

    def render(self, detail: float) -> str:
        """With a `detail` below 1 the page has fewer rows of data, and then fewer formulas."""
        model, result, rows = self.model, self.model.result, self.rows
        views = min(len(targets_of(model)), MAX_TARGETS)  # of each formula
        count = min(len(result.front), _MAX_FORMULAS, _MAX_VIEWS // views)
        if rows is not None:
            rows = rows.at_most(max(_MIN_ROWS, int(len(rows) * detail)))
            detail *= len(self.rows or ()) / len(rows)
        spread = np.linspace(0, len(result.front) - 1, int(count * min(detail, 1) + 0.01))
        shown = sorted({result.pick, *spread.round().astype(int).tolist()})
        formulas = [
            formula_of(replace(model, result=replace(result, pick=i)), rows, i == result.pick)
            for i in shown
        ]
        thinned = f" {len(shown)} of its {len(result.front):,} formulas are shown."
        note = self.origin if rows is None else rows_note(rows, self.origin)
        if rows is not None and len(targets := targets_of(model)) > MAX_TARGETS:
            note += f"; the first {MAX_TARGETS} of {len(targets):,} targets"
        history = self.record.history if self.record else []
        return render(
            "run.html",
            title=self._title(),
            facts=self._facts(),
            front=front_panel([result.front[i] for i in shown], shown.index(result.pick)),
            front_note="Click a point or a row to pick a formula."
            + thinned * (len(shown) < len(result.front)),
            columns=list(dict.fromkeys(name for each in formulas for name in each.scores)),
            formulas=formulas,
            meaning=meaning(model),
            rows_note=note,
            history=history_panels(history) if history else [],
            record=self._recipe(),
        )

    def _title(self) -> str:
        names = self.model.variables
        listed = [shortened(name, 40) for name in names[:_MAX_NAMED]]
        inputs = ", ".join(listed) if len(names) <= _MAX_NAMED else f"{len(names):,} variables"
        return shortened(self.model.target, 100) + f" from {inputs}" * bool(names)

    def _facts(self) -> list[str]:
        result = self.model.result
        history = self.record.history if self.record else []
        seconds = [f"{last:,.1f} s"] if history and (last := history[-1].get("elapsed")) else []
        return [
            self.path.resolve().name,
            counted(result.generations, "generation"),
            f"{counted(result.evaluations, 'formula')} scored",
            *seconds,
            f"seed {result.seed}",
            f"stopped: {shortened(result.stop_reason, 40)}",
            *([] if result.polished else ["unpolished: losses may be from a sample of the rows"]),
        ]

    def _recipe(self) -> Recipe:
        if self.record is None:
            note = "A model file keeps its settings; a run folder also has the command."
            return Recipe([], spelt(self.model.settings), {}, note)
        config: dict[str, Any] = self.record.config
        file = self.path / SETTINGS
        more = {SETTINGS: bounded(file.read_text("utf-8-sig"))}
        if self.record.command:
            more["The command that started it"] = bounded(self.record.command)
        command = shlex.join(["torchgp", "fit", "--config", str(file)])
        note = "The same seed and generation count give the same front on the same device."
        return Recipe([command], spelt(config), spelt(self.record.versions), note, more)
