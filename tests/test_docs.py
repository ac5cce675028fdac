"""The examples in the README and the manual run, each page's in order and in one folder."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import settings_page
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if NOT_RUN.search(block):
            continue
        if language == "sh":
            run_commands(block)
        else:
            Path("example.py").write_text(block, encoding="utf-8")
            names = runpy.run_path("example.py", names)


def test_the_site_builds_with_every_page_and_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert built.returncode == 0, built.stderr


def test_the_settings_page_is_current():
    written = settings_page.PAGE.read_text(encoding="utf-8")
    assert written == settings_page.render(), "run: python scripts/settings_page.py"
