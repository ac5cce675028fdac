import tomllib

import pytest

from lowest_versions import ROOT, floors


def test_every_dependency_declares_a_lowest_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert len(floors(project)) >= len(project["dependencies"])
    extras = {"plots": ["b-c>=2.1,<3"], "test": ["d"]}
    pins = floors({"dependencies": ["a>=1"], "optional-dependencies": extras})
    assert pins == {"a": "a==1", "b-c": "b-c==2.1"}
    with pytest.raises(ValueError, match="no lowest version"):
        floors({"dependencies": ["a"], "optional-dependencies": {}})
