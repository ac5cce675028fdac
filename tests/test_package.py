import ast
import subprocess
import sys
from pathlib import Path

import pytest

import torchgp


def test_every_export_exists_and_is_declared_to_type_checkers():
    imports = ast.walk(ast.parse(Path(torchgp.__file__).read_text()))
    declared = {
        alias.name: node.module
        for node in imports
        if isinstance(node, ast.ImportFrom) and node.module.startswith("torchgp")
        for alias in node.names
    }
    assert sorted(declared) == torchgp.__all__
    for name, module in declared.items():
        assert getattr(torchgp, name) is getattr(sys.modules[module], name)


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="SymbolicRegresor"):
        torchgp.SymbolicRegresor  # noqa: B018


def test_fit_predict_and_save_leave_sympy_unloaded(tmp_path):
    script = """
import sys, numpy, torchgp
X = numpy.arange(1.0, 21).reshape(10, 2)
model = torchgp.SymbolicRegressor(generations=1, population_size=20).fit(X, X[:, 0] ** 0.3)
model.predict(X), model.save("model.json")
assert "sympy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


LAYERS = ["estimators", "sweeps", "report", "runs", "display", "tuning", "dynamics", "io", "export"]
LAYERS += ["evolution", "model_selection", "problems", "fitting", "rewriting"]
LAYERS += ["engine", "settings", "language", "errors"]


def test_imports_point_down_the_layers():
    package = Path(torchgp.__file__).parent
    for path in package.glob("*/**/*.py"):
        own = LAYERS.index(path.relative_to(package).parts[0])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("torchgp"):
                assert LAYERS.index(node.module.split(".")[1]) >= own, (path, node.module)
