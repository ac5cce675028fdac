"""Genetic programming on tensors: from a table to a short, correct formula.

This is the whole public surface. A name is imported when it is first used, because torch and
scikit-learn each take a second to load and much can be done without them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchgp.display import front_table as front_table
    from torchgp.display import noise_lines as noise_lines
    from torchgp.display import summary_table as summary_table
    from torchgp.display import watching as watching
    from torchgp.display.screen import Screen as Screen
    from torchgp.display.text import r2_text as r2_text
    from torchgp.dynamics.problem import Dynamics as Dynamics
    from torchgp.engine.population import Population as Population
    from torchgp.errors import DataError as DataError
    from torchgp.errors import DeviceError as DeviceError
    from torchgp.errors import FormulaError as FormulaError
    from torchgp.errors import ModelFileError as ModelFileError
    from torchgp.errors import RankLostError as RankLostError
    from torchgp.errors import RunError as RunError
    from torchgp.errors import SettingsError as SettingsError
    from torchgp.errors import SimulationError as SimulationError
    from torchgp.errors import TorchGPError as TorchGPError
    from torchgp.errors import unknown as unknown
    from torchgp.estimators.classifier import SymbolicClassifier as SymbolicClassifier
    from torchgp.estimators.dynamics import SymbolicDynamics as SymbolicDynamics
    from torchgp.estimators.regressor import SymbolicRegressor as SymbolicRegressor
    from torchgp.estimators.transformer import SymbolicTransformer as SymbolicTransformer
    from torchgp.evolution.search import Search as Search
    from torchgp.export.excel import excel_cells as excel_cells
    from torchgp.export.formats import export_model as export_model
    from torchgp.export.latex import to_latex as to_latex
    from torchgp.export.module import to_torch as to_torch
    from torchgp.export.plain import counted as counted
    from torchgp.export.plain import printable as printable
    from torchgp.export.plain import strict_json as strict_json
    from torchgp.export.spreadsheet import as_text as as_text
    from torchgp.export.symbolic import to_sympy as to_sympy
    from torchgp.fitting.refinement import refine as refine
    from torchgp.io.model import Model as Model
    from torchgp.io.model import load as load
    from torchgp.io.tables import TrainingTable as TrainingTable
    from torchgp.io.tables import read_grouped_inputs as read_grouped_inputs
    from torchgp.io.tables import read_inputs as read_inputs
    from torchgp.io.tables import read_series as read_series
    from torchgp.io.tables import read_training_table as read_training_table
    from torchgp.language.expression import Expression as Expression
    from torchgp.language.front import Member as Member
    from torchgp.language.front import Result as Result
    from torchgp.language.noise import Noise as Noise
    from torchgp.language.operators import Operator as Operator
    from torchgp.language.system import System as System
    from torchgp.problems.classification import Classification as Classification
    from torchgp.problems.custom import CustomProblem as CustomProblem
    from torchgp.problems.policy import Policy as Policy
    from torchgp.problems.regression import Regression as Regression
    from torchgp.report.comparison import Comparison as Comparison
    from torchgp.report.comparison import compare_arms as compare_arms
    from torchgp.report.page import write_report as write_report
    from torchgp.report.plots import paper_figure as paper_figure
    from torchgp.report.plots import plot_fit as plot_fit
    from torchgp.report.plots import plot_front as plot_front
    from torchgp.report.plots import plot_history as plot_history
    from torchgp.runs.checkpoint import Checkpoint as Checkpoint
    from torchgp.runs.config import read_toml as read_toml
    from torchgp.runs.driver import Run as Run
    from torchgp.runs.folder import RunFolder as RunFolder
    from torchgp.runs.job import Job as Job
    from torchgp.runs.joining import joined_ranks as joined_ranks
    from torchgp.runs.plugins import load_plugins as load_plugins
    from torchgp.runs.progress import Progress as Progress
    from torchgp.runs.ranks import Ranks as Ranks
    from torchgp.runs.record import RunRecord as RunRecord
    from torchgp.runs.watch import watch_run as watch_run
    from torchgp.settings import Settings as Settings
    from torchgp.settings.table import STDIN as STDIN
    from torchgp.settings.table import OutputOptions as OutputOptions
    from torchgp.settings.table import TableOptions as TableOptions
    from torchgp.sweeps.sweep import Sweep as Sweep
    from torchgp.tuning.given_system import GivenSystem as GivenSystem
    from torchgp.tuning.tune import formula_columns as formula_columns
    from torchgp.tuning.tune import formula_target as formula_target
    from torchgp.tuning.tune import tune as tune
    from torchgp.tuning.tuned import Tuned as Tuned

_EXPORTS = {
    "display": "front_table noise_lines summary_table watching",
    "display.screen": "Screen",
    "display.text": "r2_text",
    "dynamics.problem": "Dynamics",
    "engine.population": "Population",
    "errors": "DataError DeviceError FormulaError ModelFileError RankLostError "
    "RunError SettingsError SimulationError TorchGPError unknown",
    "estimators.classifier": "SymbolicClassifier",
    "estimators.dynamics": "SymbolicDynamics",
    "estimators.regressor": "SymbolicRegressor",
    "estimators.transformer": "SymbolicTransformer",
    "evolution.search": "Search",
    "export.excel": "excel_cells",
    "export.formats": "export_model",
    "export.latex": "to_latex",
    "export.module": "to_torch",
    "export.plain": "counted printable strict_json",
    "export.spreadsheet": "as_text",
    "export.symbolic": "to_sympy",
    "fitting.refinement": "refine",
    "io.model": "Model load",
    "io.tables": "TrainingTable read_grouped_inputs read_inputs read_series read_training_table",
    "language.expression": "Expression",
    "language.front": "Member Result",
    "language.noise": "Noise",
    "language.operators": "Operator",
    "language.system": "System",
    "problems.classification": "Classification",
    "problems.custom": "CustomProblem",
    "problems.policy": "Policy",
    "problems.regression": "Regression",
    "report.comparison": "Comparison compare_arms",
    "report.page": "write_report",
    "report.plots": "paper_figure plot_fit plot_front plot_history",
    "runs.checkpoint": "Checkpoint",
    "runs.config": "read_toml",
    "runs.driver": "Run",
    "runs.folder": "RunFolder",
    "runs.job": "Job",
    "runs.joining": "joined_ranks",
    "runs.plugins": "load_plugins",
    "runs.progress": "Progress",
    "runs.ranks": "Ranks",
    "runs.record": "RunRecord",
    "runs.watch": "watch_run",
    "settings": "Settings",
    "settings.table": "OutputOptions STDIN TableOptions",
    "sweeps.sweep": "Sweep",
    "tuning.given_system": "GivenSystem",
    "tuning.tune": "formula_columns formula_target tune",
    "tuning.tuned": "Tuned",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = sorted(_HOMES)
__version__: str

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
