"""`torchgp tune`: from its options and a table to a fit."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torchgp
from torchgp import (
    STDIN,
    Model,
    ModelFileError,
    Operator,
    SettingsError,
    counted,
    printable,
    unknown,
)
from torchgp_cli.arguments import load_model
from torchgp_cli.terminal import complain, console

_LISTS = ("init", "bounds", "fix", "shared", "encode")


class Source(NamedTuple):
    data: str
    target: str | None
    weights: str | None
    sigma: str | None
    decimal: str | None
    group: str | None
    encode: list[str]
    dates: str | None
    time: str | None


def defaults(path: Path, options: Sequence[str]) -> dict[str, Any]:
    """The values in a TOML file, as the command line spells them."""
    values: dict[str, Any] = {}
    known = [name for name in options if name not in ("config", "plugin")]  # a file runs no code
    for key, value in torchgp.read_toml(path).items():
        if key not in known:
            raise SettingsError(f"{path}: {unknown('setting', key, known)}")
        if isinstance(value, dict):
            value = [
                f"{name}={':'.join(map(str, each)) if isinstance(each, list) else each}"
                for name, each in value.items()
            ]
        if key in _LISTS:
            value = [str(each) for each in (value if isinstance(value, list) else [value])]
        elif isinstance(value, list):
            raise SettingsError(f"{path}: {key} takes one value")
        else:
            is_path = key in ("data", "out") and value != STDIN
            value = str(path.parent / str(value) if is_path else value)
        values[key] = value
    return values


def names(given: list[str]) -> list[str]:
    """From repeated options, each of which may list several."""
    return [name.strip() for each in given for name in each.split(",") if name.strip()]


def knowledge(init: list[str], bounds: list[str], fix: list[str]) -> dict[str, dict[str, Any]]:
    """The arguments of these names for `tune`."""
    return {
        "init": by_name("--init", init, "a=1.5", float),
        "bounds": by_name("--bounds", bounds, "a=0:10, or a=0: for no upper bound", _limits),
        "fix": by_name("--fix", fix, "a=1.5", lambda text: float(text) if text else None),
    }


def by_name(
    option: str, given: list[str], example: str, read: Callable[[str], Any]
) -> dict[str, Any]:
    values = {}
    for each in given:
        name, value = each.rsplit("=", 1) if "=" in each else (each, "")
        if (name := name.strip()) in values:
            raise SettingsError(f'{option} names "{name}" twice')
        try:
            values[name] = read(value)
        except ValueError:
            raise SettingsError(f'{option} cannot read "{each}"; write {example}') from None
    return values


def _limits(text: str) -> tuple[float | None, float | None]:
    low, high = (float(end) if end.strip() else None for end in re.split("[:,]", text))
    return low, high


def formula_or_model(
    text: str, size: int | None, plugins: Sequence[Path]
) -> tuple[str | Model, tuple[Operator, ...]]:
    """The formula, and the operators that it may call."""
    folder = text.rstrip("/").rpartition("/")[0]
    if text.endswith(".json") or any(map(os.path.exists, (text, folder))):
        return load_model(Path(text), size, plugins), ()
    if size is not None:
        raise SettingsError(f'--size picks a formula of a run, but there is no run "{text}"')
    return text, torchgp.load_plugins(plugins)


def model_file(out: Path, overwrite: bool) -> Path:
    """Where the model will be saved, once that is known to be free."""
    file = out / "model.json" if os.path.isdir(out) else out  # noqa: PTH112 (Path's may raise)
    if os.path.lexists(file) and not overwrite:
        raise ModelFileError(f"{file} exists; choose another --out, or pass --overwrite")
    folder = next(filter(os.path.exists, file.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ModelFileError(f"cannot save {file}: {folder} is no folder that may be written to")
    return file


def save(result: "torchgp.Tuned", file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ModelFileError(f"cannot save {file}: {error.strerror}") from None
    result.save(file)
    console(stderr=True).print(printable(f"Saved {file}"), soft_wrap=True)


def tune_table(
    formula: str | Model,
    operators: Sequence[Operator],
    source: Source,
    known: dict[str, Any],
    **options: Any,
) -> "torchgp.Tuned":
    if source.dates not in (None, "dmy", "mdy"):
        raise SettingsError(f'--dates must be dmy or mdy, not "{source.dates}"')
    if (system := torchgp.GivenSystem.of(formula, operators)) is not None:
        series = _series(system, source)
        return _tune(formula, series, target=source.target, operators=operators, **known, **options)
    if source.time is not None:
        raise SettingsError(
            "--time is for differential equations; write them as x' = -k*x; y' = k*x"
        )
    target, encode = source.target or torchgp.formula_target(formula), names(source.encode)
    model = formula if isinstance(formula, Model) else None

    def needed(columns: list[str]) -> list[str]:
        roles = {source.weights: "the column of --weights", source.sigma: "the column of --sigma"}
        roles[source.group] = "the column of --group"
        if target is not None:
            roles[target] = "the target"
        elif free := [name for name in columns if name not in (*roles, *encode)]:
            roles[free[-1]] = "the target (the last column; choose another with --target)"
        return torchgp.formula_columns(
            formula,
            columns,
            constants=[
                *(name for each in known.values() for name in each),
                *(options["shared"] or ()),
            ],
            reserved={name: role for name, role in roles.items() if name is not None},
            operators=operators,
            encode=encode,
        )

    with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as caught:
        table = torchgp.read_training_table(
            source.data,
            target=target,
            features=needed,
            encode=encode,
            remade=model.narrowed().variables if model else (),
            known=model.known_inputs if model else (),
            labels=[] if source.group is None else [source.group],
            weights=source.weights,
            sigma=source.sigma,
            decimal=source.decimal,
            dates=source.dates,
        )
    for warning in caught:
        complain("warning", str(warning.message))
    for note in table.notes:
        complain("note", note)
    if table.dropped_rows:
        complain("warning", f"dropped {counted(table.dropped_rows, 'row')} with empty cells")
    if model and model.group is not None and source.group is None:
        complain("note", f'all rows are fitted as one group, whatever their "{model.group}"')
    fit = _tune(
        formula,
        table.X,
        table.y,
        weights=table.weights,
        sigma=table.sigma,
        variables=table.variables,
        target=str(table.target),
        group=None if source.group is None else table.labels[source.group],
        operators=operators,
        **known,
        **options,
    )
    result = replace(fit.model.result, outliers=table.numbered(fit.model.outliers_))
    encoded = (*fit.model.encoded, *table.encoded)
    return replace(
        fit, model=replace(fit.model, result=result, group=source.group, encoded=encoded)
    )


def _series(system: "torchgp.GivenSystem", source: Source) -> Any:
    own = system.model.system if system.model else None
    if (time := source.time or (own and own.time)) is None:
        raise SettingsError("these are differential equations; name the column of times in --time")
    options: dict[str, Any] = source._asdict() | {"time": time, "encode": names(source.encode)}
    options |= {"target": system.measured, "features": system.inputs}
    options["group"] = source.group or (own and own.group_among)
    table = torchgp.read_series(options.pop("data"), remade=own.inputs if own else (), **options)
    for note in table.notes:
        complain("note", note)
    return table


def _tune(*arguments: Any, **options: Any) -> "torchgp.Tuned":
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the fit has not converged")  # the result says so too
        return torchgp.tune(*arguments, **options)
