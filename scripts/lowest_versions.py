"""Installs the lowest version of each dependency that pyproject.toml allows, and runs the main job.

    python scripts/lowest_versions.py
    python scripts/lowest_versions.py --instead torch==2.13.0   # to spare a download of gigabytes

It needs the lowest Python that the project allows, as old releases have no wheels for a newer one.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
#: Between them, these use every dependency.
COMMANDS = """
fit --help
fit table.csv --units speed=m/s,time=s,height=m --generations 3 --n-jobs 1 --out run
resume run --generations 1
show run --errors
watch run --once
predict run table.parquet
export run --to latex-equation
export run --out model.xlsx --data table.csv
report run
report run --out figure.pdf
tune "a*speed*time*sin(angle) - b*time**2" table.xlsx --starts 20 --n-jobs 1 --json
sweep sweep.toml --jobs 1
"""
SWEEP = 'data = "table.csv"\nseeds = 1\ngenerations = 1\n[grid]\npopulation_size = [20, 40]\n'
PYTHON = """
import pandas, torchgp
table = pandas.read_csv("table.csv")
table.to_parquet("table.parquet")
table.to_excel("table.xlsx", index=False, engine="xlsxwriter")
X, y = table.drop(columns="height"), table["height"]
model = torchgp.SymbolicRegressor(generations=3, random_state=0, n_jobs=1).fit(X, y)
model.save("model.json")
assert (torchgp.load("model.json").predict(X) == model.predict(X)).all()
assert model.score(X, y) > 0.5
print(model.sympy())
"""
DEVELOPERS_EXTRAS = ("test", "dev", "bench")


def floors(project: dict) -> dict[str, str]:
    """By name, the requirement of exactly the lowest version. Users' extras count too."""
    extras = project["optional-dependencies"]
    needs = [need for name in extras if name not in DEVELOPERS_EXTRAS for need in extras[name]]
    found = {}
    for need in (*project["dependencies"], *needs):
        if not (match := re.match(r"([\w.-]+)>=([\d.]+)", need)):
            raise ValueError(f"{need} declares no lowest version")
        found[match[1]] = f"{match[1]}=={match[2]}"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--instead", nargs="*", default=[], metavar="NAME==VERSION")
    parser.add_argument("--keep", type=Path, help="a folder in which the environment stays")
    options = parser.parse_args()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = floors(project) | {each.partition("=")[0]: each for each in options.instead}

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        home = (options.keep or work).resolve()
        if not (home / "venv").exists():
            venv.create(home / "venv", with_pip=True)
        python = home / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
        own = {"PYTHONPATH": "", "TORCHGP_CACHE": str(home / "cache")}

        def succeeds(*words: object) -> bool:
            command, environment = [python, *map(str, words)], os.environ | own
            done = subprocess.run(
                command, cwd=work, env=environment, capture_output=True, text=True
            )
            if done.returncode:
                print(done.stdout[-2000:], done.stderr[-3000:], sep="\n")
            return not done.returncode

        print("Installing", *pins.values(), flush=True)
        if not succeeds("-m", "pip", "install", "--no-compile", *pins.values(), ROOT):
            sys.exit("These versions cannot be installed together.")
        (work / "table.csv").write_bytes((ROOT / "examples" / "projectile.csv").read_bytes())
        (work / "sweep.toml").write_text(SWEEP)
        steps = {"the estimator": ("-c", PYTHON)}
        for line in COMMANDS.strip().splitlines():
            steps[f"torchgp {line}"] = ("-m", "torchgp_cli", *shlex.split(line))
        failures = 0
        for name, words in steps.items():
            failures += (failed := not succeeds(*words))
            print("FAILED" if failed else "ok", name, flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
