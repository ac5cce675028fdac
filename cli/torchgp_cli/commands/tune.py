from pathlib import Path
from typing import Annotated, Any

import typer

from torchgp_cli.arguments import PluginOption, SizeOption


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


def _configured(context: typer.Context, path: Path | None) -> None:
    if path is not None:
        from torchgp_cli.tuning import defaults

        context.default_map = defaults(path, [str(each.name) for each in context.command.params])


def tune(
    formula: Annotated[
        str,
        typer.Argument(
            help='Such as "a*exp(-b*t) + c", where a name that is no column is a constant, '
            'or "log(y) = a + b*x". '
            "Or a run folder or model file, whose constants are called c1, c2 and so on."
        ),
    ],
    data: Annotated[str, typer.Argument(help="The table, or - for standard input.")],
    target: Annotated[
        str | None,
        _option(
            "Table",
            "The column to fit. Without it, a model's own, or the last numeric one.",
            metavar="COLUMN",
        ),
    ] = None,
    time: Annotated[
        str | None,
        _option("Table", "The column of times, for equations such as x' = -k*x.", metavar="COLUMN"),
    ] = None,
    weights: Annotated[
        str | None, _option("Table", "The column of row weights.", metavar="COLUMN")
    ] = None,
    sigma: Annotated[
        str | None,
        _option("Table", "The column of the target's standard errors.", metavar="COLUMN"),
    ] = None,
    decimal: Annotated[str | None, _option("Table", 'The decimal mark: "." or ",".')] = None,
    encode: Annotated[
        list[str] | None,
        _option("Table", 'Make a text column into inputs such as "colour=red".', metavar="COLUMN"),
    ] = None,
    dates: Annotated[
        str | None, _option("Table", "The order in encoded dates: dmy or mdy.")
    ] = None,
    group: Annotated[
        str | None,
        _option("Constants", "Fit constants for each value of this column.", metavar="COLUMN"),
    ] = None,
    shared: Annotated[
        list[str] | None,
        _option("Constants", "The constants that all groups have in common.", metavar="NAME,NAME"),
    ] = None,
    init: Annotated[
        list[str] | None,
        _option("Constants", "A first guess for a constant. None is needed.", metavar="NAME=VALUE"),
    ] = None,
    bounds: Annotated[
        list[str] | None,
        _option(
            "Constants", "Bounds on a constant. Either may be left out.", metavar="NAME=LOW:HIGH"
        ),
    ] = None,
    fix: Annotated[
        list[str] | None,
        _option(
            "Constants",
            "Hold a constant at a value; with none, at its first guess.",
            metavar="NAME=VALUE",
        ),
    ] = None,
    starts: Annotated[
        int | None,
        _option(
            "Fit",
            "How many first guesses to try. Without it, 1,000; "
            "or 1 if every constant has one and there are no groups.",
        ),
    ] = None,
    seed: Annotated[int, _option("Fit", "The seed of the random first guesses.")] = 0,
    iterations: Annotated[int, _option("Fit", "The most steps from each of them.")] = 1000,
    loss: Annotated[
        str | None,
        _option(
            "Fit",
            "How errors are scored: squared, auto, absolute, huber, quantile, relative or poisson. "
            "Without it, a model's own, or squared.",
        ),
    ] = None,
    huber_delta: Annotated[
        float | None,
        _option("Fit", "The error at which the huber loss turns from squared to linear."),
    ] = None,
    quantile: Annotated[
        float | None, _option("Fit", "What the quantile loss fits; 0.5 is the median.")
    ] = None,
    optimiser: Annotated[
        str, _option("Fit", "lm (Levenberg-Marquardt), adam, lbfgs or none.")
    ] = "lm",
    learning_rate: Annotated[
        float | None, _option("Fit", "The step of adam, as a share of each constant's size.")
    ] = None,
    device: Annotated[str, _option("Fit", "cpu, cuda or cuda:N.")] = "cpu",
    n_jobs: Annotated[int | None, _option("Fit", "CPU threads; -1 is every core.")] = None,
    size: SizeOption = None,
    plugin: PluginOption = None,
    config: Annotated[
        Path | None,
        typer.Option(
            help="A TOML file of these options, which the command line overrides.",
            callback=_configured,
            is_eager=True,
        ),
    ] = None,
    out: Annotated[Path | None, _option("Output", "Save the model to this file.")] = None,
    overwrite: Annotated[
        bool, _option("Output", "Let --out replace a file.", "--overwrite")
    ] = False,
    json: Annotated[bool, _option("Output", "Print one JSON object.", "--json")] = False,
) -> None:
    """Fit the constants of a formula to a table, with their standard errors.

    For example: torchgp tune "a*exp(-b*t) + c" data.csv
    """
    from torchgp_cli import tuned, tuning

    known = tuning.knowledge(init or [], bounds or [], fix or [])
    file = None if out is None else tuning.model_file(out, overwrite)
    result = tuning.tune_table(
        *tuning.formula_or_model(formula, size, plugin or []),
        tuning.Source(data, target, weights, sigma, decimal, group, encode or [], dates, time),
        known,
        shared=tuning.names(shared) if shared else None,
        starts=starts,
        seed=seed,
        iterations=iterations,
        loss=loss,
        huber_delta=huber_delta,
        quantile=quantile,
        optimiser=optimiser,
        learning_rate=learning_rate,
        device=device,
        n_jobs=n_jobs,
    )
    if file is not None:
        tuning.save(result, file)
    (tuned.print_json if json else tuned.print_fit)(result)
    tuned.print_warnings(result)
