"""Runs the examples of the README and the manual, each page's in order and in one folder."""

import py_compile
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from torchgp_cli.app import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(r"scripts/|\bpip\b|\bpytest\b")


def run_commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["torchgp"]:
            # The test's own capture stands in for a redirection or a pipe.
            end = next((i for i, word in enumerate(words) if word in (">", "|")), None)
            with pytest.raises(SystemExit) as ending:
                main(words[1:end])
            assert ending.value.code == 0, line


def run_examples(page, folder, monkeypatch, asserts=True):
    for each in ("examples", "configs"):
        shutil.copytree(ROOT / each, folder / each)
    monkeypatch.chdir(folder)
    names = {}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if NOT_RUN.search(block):
            continue
        if language == "sh":
            run_commands(block)
        else:
            Path("example.py").write_text(block, encoding="utf-8")
            compiled = py_compile.compile("example.py", doraise=True, optimize=int(not asserts))
            names = runpy.run_path("example.py" if asserts else compiled, names)
