"""The page of one search."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from torchgp.display.noise import noise_lines
from torchgp.display.text import shortened
from torchgp.export.plain import counted
from torchgp.io.model import Model
from torchgp.report.document import render
from torchgp.report.fit import alone, targets_of
from torchgp.report.formula import MAX_TARGETS, formula_of, meaning
from torchgp.report.listings import Recipe, bounded, spelt
from torchgp.report.rows import MAX_ROWS, Rows
from torchgp.report.search import front_panel, history_panels, listed
from torchgp.runs.record import RunRecord
from torchgp.runs.storage import SETTINGS
from torchgp.settings.table import STDIN

_MAX_FORMULAS, _MAX_VIEWS, _MIN_ROWS, _MAX_NAMED, _MAX_SET_ASIDE = 100, 200, 250, 60, 200


@dataclass(frozen=True)
class RunPage:
    path: Path
    model: Model
    record: RunRecord | None
    rows: Rows | str  # or why there are none

    def render(self, detail: float) -> str:
        """With a `detail` below 1 the page has fewer rows of data, and then fewer formulas."""
        model, members = self.model, listed(self.model.result)
        views = min(len(targets_of(model)), MAX_TARGETS)  # of each formula
        count = min(len(members), _MAX_FORMULAS, _MAX_VIEWS // views)
        rows, notes = (None, [self.rows]) if isinstance(self.rows, str) else (self.rows, [])
        if rows is not None:
            whole = min(len(rows), MAX_ROWS)
            rows = replace(rows, most=max(_MIN_ROWS, int(whole * detail)))
            detail *= whole / len(rows.drawn)
            notes += [f"{rows.most:,} rows are drawn, at random."] * (rows.most < len(rows))
            if len(targets := targets_of(model)) > MAX_TARGETS:
                notes.append(f"The first {MAX_TARGETS} of {len(targets):,} targets.")
        spread = np.linspace(0, len(members) - 1, int(count * min(detail, 1) + 0.01)).round()
        shown = [each for place, each in enumerate(members) if each[1] or place in spread]
        formulas = [formula_of(alone(model, member), rows, role) for member, role in shown]
        thinned = f" {len(shown)} of its {len(members):,} formulas are shown."
        history = self.record.history if self.record else []
        return render(
            "run.html",
            title=self._title(),
            facts=self._facts(),
            findings=self._findings(),
            front=front_panel(shown, model.result, model.measured),
            front_note="The best formula of each size." + thinned * (len(shown) < len(members)),
            columns=list(dict.fromkeys(name for each in formulas for name in each.scores)),
            formulas=formulas,
            meaning=meaning(model),
            rows_note=" ".join(notes),
            history=history_panels(history) if history else [],
            record=self._recipe(),
        )

    def _title(self) -> str:
        names, inputs = self.model.variables, ", ".join(self.model.variables)
        inputs = inputs if len(inputs) <= _MAX_NAMED else counted(len(names), "variable")
        return shortened(self.model.target, 200) + f" from {inputs}" * bool(names)

    def _findings(self) -> list[str]:
        """What the search learnt besides the pick."""
        result = self.model.result
        lines = list(noise_lines(result, self.model.measured, _MAX_SET_ASIDE))
        if result.outliers:
            lines[-1] += ". The fit and its training scores leave out what is set aside"
        lines += result.shapes.lines() if result.shapes else []
        if count := len(result.ties):
            lines.append(
                f"the data cannot tell the pick from {counted(count, 'other formula')}, "
                "marked “tie” below"
            )
        return [f"{line[0].upper()}{line[1:].removesuffix('.')}." for line in lines]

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
        config, file = self.record.config, self.path.resolve() / SETTINGS
        more = {SETTINGS: bounded(file.read_text("utf-8-sig"))}
        if self.record.command:
            more["The command that started it"] = bounded(self.record.command)
        words = ["torchgp", "fit", "--config", str(file)]
        note = "The same seed and generation count give the same front on the same device."
        note += " Pipe the same table into it." * (config.get("data") == STDIN)
        operators = [*config.get("operators", ()), *config.get("define", ())]
        if any(isinstance(each, dict) and "python" in each for each in operators):
            words += ["--plugin", "FILE"]
            note += " FILE is the Python file that defines its operators."
        return Recipe([shlex.join(words)], spelt(config), spelt(self.record.versions), note, more)
