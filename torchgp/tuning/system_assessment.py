"""From a fitted system to its constants by name, their errors, and its warnings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from torchgp.dynamics.estimation import Estimator, Fits
from torchgp.dynamics.results import scored
from torchgp.dynamics.shooting import Segments
from torchgp.io.model import Model
from torchgp.language.expression import Expression
from torchgp.language.front import Result
from torchgp.language.named_constants import label
from torchgp.tuning.assessment import TOO_FEW_ROWS, constants_notes, correlations_of, inseparable
from torchgp.tuning.covariance import Estimate
from torchgp.tuning.given_system import start_name
from torchgp.tuning.naming import Unknowns
from torchgp.tuning.tuned import GroupConstants, Tuned
from torchgp.tuning.uncertainty import by_constant

#: Of the normal equations with a unit diagonal; the derivatives are good to about its root.
REDUNDANT = 1e-11
RIVAL = 4.0  # variances, within which another minimum is as good
SETTLED = 1e-4  # of a standard error: the length of the next step, at which a fit has converged


@np.errstate(all="ignore")
def assess_system(
    estimator: Estimator,
    fit: Fits,
    segments: Segments,
    wanted: Unknowns,
    constants: list[str],
    loss: str,
    record: dict[str, Any],
) -> Tuned:
    """Of the first of some minima. The `constants` are those that were fitted."""
    series, system, squares = segments.series, segments.series.system, float(fit.squares[0])
    objective = estimator.objective(fit.constants[:1], fit.starts[:1], segments)
    point, gram = objective.start[0].numpy(), objective.gram(objective.start)[0].numpy()
    starts, count = segments.starts(fit.starts[0]), len(constants)
    assert objective.bounds is not None
    low, high = (each.numpy() for each in objective.bounds)
    inside = (low < point) & (point < high)
    measured = np.count_nonzero(segments.scatter.roots)

    lengths = np.sqrt(gram.diagonal()[1:]) * inside
    scale = np.where(lengths > 0, 1 / lengths, 0.0)
    sizes, axes = np.linalg.eigh(gram[1:, 1:] * np.outer(scale, scale))
    null = axes[:, sizes <= REDUNDANT] @ axes[:, sizes <= REDUNDANT].T
    undetermined = inside & (null.diagonal() > 1e-6)
    part = connected_components(np.abs(null) > 1e-6, directed=False)[1]
    back = axes[:, sizes > REDUNDANT] / np.sqrt(sizes[sizes > REDUNDANT]) * scale[:, None]
    freedom = int(measured - back.shape[1])
    rounding = 1e-18 * float(np.nansum((segments.scatter.roots * series.values) ** 2))
    variance = (
        1.0 if loss == "sigma" else max(squares, rounding) / freedom if freedom > 0 else math.nan
    )
    gain = float(np.sum((gram[0, 1:] @ back) ** 2))
    converged = bool(gain <= SETTLED * max(squares / measured, 1e3 * rounding))
    covariance = variance * back @ back.T if converged and not math.isnan(variance) else None
    errors = np.full(len(point), np.nan) if covariance is None else np.sqrt(covariance.diagonal())
    errors[~inside | undetermined] = np.nan

    own = list(map(start_name, system.states))
    firsts = {start.trajectory: place for place, start in reversed(list(enumerate(starts)))}
    shown = count + len(own) * (system.group is None)
    names, every = [*constants, *own][:shown], [*constants, *own * len(starts)]
    sets = [
        tuple(dict.fromkeys(every[i] for i in np.flatnonzero(undetermined & (part == each))))
        for each in np.unique(part[undetermined])
    ]
    bound = [i for i in range(shown) if not inside[i] and low[i] != high[i]]
    correlations = correlations_of(names, covariance, errors[:shown])
    notes = (
        []
        if converged
        else [
            "the fit has not converged, so these constants are not the best and have no errors; "
            "try other starts, more starts, or bounds"
        ]
    )
    notes += [inseparable(list(each)) for each in dict.fromkeys(sets)]
    notes += constants_notes(names, point[:shown].tolist(), errors[:shown], bound, correlations)
    notes += [TOO_FEW_ROWS] * (converged and covariance is None)
    apart = (np.abs(fit.constants - point[:count]) > 3 * errors[:count]).any(1)
    for rival in fit.constants[apart & (fit.squares < squares + RIVAL * variance)][:1]:
        listed = ", ".join(map("{} = {:.4g}".format, constants, rival))
        notes.append(f"other constants fit as well: {listed}. Bounds choose between them")
    if len(starts) > len(firsts):
        notes.append(
            f"one solution cannot follow all the rows, as happens with chaos or a wrong system; "
            f"the fit is over {len(starts):,} segments, each from a start of its own"
        )

    def by_name(names: Sequence[str], first: int) -> GroupConstants:
        places = list(enumerate(names, first))
        return {
            "constants": {name: float(point[i]) for i, name in places},
            "standard_errors": {
                n: None if np.isnan(errors[i]) else float(errors[i]) for i, n in places
            },
        }

    common, fixed = by_name(names, 0), {n: v for n, v in wanted.fixed.items() if n not in names}
    groups = {
        name: by_name(own, count + place * len(own))
        for name, place in sorted(firsts.items(), key=lambda each: each[1])
    }
    values = estimator.paths(fit, segments)
    formula, labels, slots = _formula(
        wanted, fixed | common["constants"], constants, len(own), len(system.orders)
    )
    member = scored(formula, values, segments)
    known = Estimate([], covariance, math.inf, max(freedom, 0))
    rss = float(
        np.nansum(series.weights * (segments.scatter.roots > 0) * (series.values - values) ** 2)
    )
    member = replace(
        member,
        loss=rss / measured if loss in ("squared", "sigma") else member.loss,
        starts=starts,
        names=labels,
        uncertainty=by_constant(known, slots),
        reduced_chi2=rss / max(freedom, 1) if loss == "sigma" else None,
    )
    result = Result(
        (member,),
        0,
        0,
        record["starts"],
        record["seed"],
        "converged" if converged else "not converged",
    )
    if loss == "auto":
        gross = series.numbers[((segments.scatter.roots == 0) & (series.weights > 0)).any(1)]
        result = replace(
            result, noise=segments.scatter.noises, outliers=tuple(np.sort(gross).tolist())
        )
    model = Model(
        result, ", ".join(system.outputs), record, system.variables, system.outputs, system=system
    )
    return Tuned(
        form=model.equation(),
        constants=fixed | common["constants"],
        standard_errors=dict.fromkeys(fixed) | common["standard_errors"],
        correlations=correlations,
        rss=rss,
        converged=converged,
        fixed=tuple(wanted.fixed),
        on_bound=tuple(names[i] for i in bound),
        indistinguishable=tuple(dict.fromkeys(sets)),
        warnings=tuple(notes),
        rows=len(series),
        freedom=freedom,
        starts=record["starts"],
        model=model,
        groups=groups if system.group is not None else {},
    )


def _formula(
    wanted: Unknowns, values: dict[str, float], fitted: list[str], states: int, members: int
) -> tuple[Expression, tuple[str | None, ...], list[int]]:
    """The team without its starting values; and for each number its name, and its slot."""
    formula, names = wanted.named.expression, list(wanted.named.labels)
    formula = replace(formula, nodes=formula.nodes[: 1 - 2 * states - members])
    last = sum(isinstance(node, float) for node in formula.nodes)
    del names[last : last + states]
    numbers = (
        values.get(name or "", own) for name, own in zip(names, formula.constants, strict=True)
    )
    slots = [1 + fitted.index(name) if name in fitted else 0 for name in names]
    return formula.with_constants(numbers), tuple(map(label, names)), slots
