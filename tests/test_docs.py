"""The examples in the README and the manual run, and the site builds."""

import subprocess
import sys

import pytest

import settings_page
from manual import PAGES, ROOT, run_examples


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch)


def test_the_site_builds_with_every_page_and_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert built.returncode == 0, built.stderr


def test_the_settings_page_is_current():
    written = settings_page.PAGE.read_text(encoding="utf-8")
    assert written == settings_page.render(), "run: python scripts/settings_page.py"
