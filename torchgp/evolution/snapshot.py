"""A state as plain arrays, and back. Samples are stored as what they were drawn from."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine.codes import FIRST_OPERATOR
from torchgp.engine.population import Population
from torchgp.errors import RunError
from torchgp.evolution.archive import Archive
from torchgp.evolution.environment import Environment
from torchgp.evolution.islands import Islands
from torchgp.evolution.samples import Origin, Reference, resample
from torchgp.evolution.state import Refinement, State
from torchgp.problems.sampling import Rows
from torchgp.problems.targets import TargetScorer
from torchgp.problems.weighting import Weighting

Arrays = Mapping[str, NDArray[Any]]

_PLAIN = ("generation", "evaluations", "loss", "rank", "fresh", "record", "stall")


def snapshot(state: State, env: Environment) -> dict[str, NDArray[Any]]:
    """The arrays from which `state` can be restored bit for bit."""
    reference, origin = state.samples.reference, state.samples.origin
    values: dict[str, Any] = {name: getattr(state, name) for name in _PLAIN}
    groups = {
        "population": state.population,
        "archive": state.archive.programs,
        "leader": origin.leader,
    }
    if isinstance(state.scorer, TargetScorer) and state.scorer.anchor is not None:
        groups["anchor"] = state.scorer.anchor
        values["weightings"] = [each.numbers() for each in state.scorer.weightings]
    for name, programs in groups.items():
        values |= {f"{name}_codes": programs.codes, f"{name}_constants": programs.constants}
    values |= {f"island_{each.name}": getattr(state.islands, each.name) for each in fields(Islands)}
    values |= {
        "archive_loss": state.archive.loss,
        "archive_caution": state.archive.penalty,
        "reference_rows": reference.rows.index,
        "reference_weights": [] if reference.rows.weights is None else reference.rows.weights,
        "reference_pinned": reference.pinned,
        "sample_unexplained": origin.unexplained,
        "sample_key": origin.key,
        # Codes are places in this list, so a later release can read them whatever it adds.
        "operators": [op.name for op in env.grammar.vocabulary.operators],
        "computed_on": f"{env.compute_device.type} {env.backend.name}",
    }
    return {
        name: value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
        for name, value in values.items()
    }


def restore(arrays: Arrays, env: Environment) -> State:
    """On another device the samples differ, so the population is scored again."""
    try:
        state = _read(arrays, env)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise RunError(f"the checkpoint is damaged, or not of this search: {error}") from None
    if arrays["computed_on"] == f"{env.compute_device.type} {env.backend.name}":
        return state
    return replace(state, loss=state.scorer.loss(state.population, state.samples.many))


def _read(arrays: Arrays, env: Environment) -> State:
    def tensor(name: str, dtype: torch.dtype, *shape: int) -> Tensor:
        if shape and arrays[name].shape != shape:
            raise ValueError(f"{name} has the shape {arrays[name].shape}, not {shape}")
        return torch.tensor(arrays[name], dtype=dtype)

    def programs(name: str) -> Population:
        codes = _recoded(tensor(f"{name}_codes", torch.long), arrays["operators"].tolist(), env)
        constants = tensor(f"{name}_constants", torch.float64, *codes.shape)
        found = Population(codes, constants, env.grammar.vocabulary)
        if not (len(found) and env.grammar.well_formed(found).all()):
            raise ValueError(f"its {name} is malformed")
        return found

    probes = Reference.first(env).probes
    if "weightings" in arrays and isinstance(env.scorer, TargetScorer):
        weightings = [Weighting.of_numbers(each) for each in arrays["weightings"].tolist()]
        if len(weightings) != len(env.scorer.columns):
            raise ValueError("its noise is of other targets")
        env = env.under(env.scorer.under(weightings, programs("anchor")))
    index, weights = (
        tensor("reference_rows", torch.long),
        tensor("reference_weights", torch.float64),
    )
    rows = Rows(index, weights if len(weights) else None)
    reference = Reference(rows, rows.of(env.table), probes, tensor("reference_pinned", torch.long))
    generation, stream = arrays["sample_key"].tolist()
    origin = Origin(programs("leader"), float(arrays["sample_unexplained"]), (generation, stream))
    population, kept, count = programs("population"), programs("archive"), env.population_size
    scores = (tensor(f"archive_{name}", torch.float64, len(kept)) for name in ("loss", "caution"))
    new = Islands.new(env)
    islands = (
        tensor(f"island_{f.name}", getattr(new, f.name).dtype, env.islands) for f in fields(new)
    )
    return State(
        generation=int(arrays["generation"]),
        evaluations=int(arrays["evaluations"]),
        population=population,
        loss=tensor("loss", torch.float64, len(population)).view(count),
        rank=tensor("rank", torch.long, count),
        fresh=tensor("fresh", torch.bool, count),
        archive=Archive(kept, *scores),
        samples=resample(reference, origin, env),
        islands=Islands(*islands),
        record=float(arrays["record"]),
        stall=int(arrays["stall"]),
        refinement=Refinement(0, torch.zeros(()), 0.0),
        scorer=env.scorer,
    )


def _recoded(codes: Tensor, names: list[str], env: Environment) -> Tensor:
    vocabulary = env.grammar.vocabulary
    known = {op.name: vocabulary.code(op) for op in vocabulary.operators}
    table = codes.new_tensor([known.get(name, -1) for name in names])
    place = codes - FIRST_OPERATOR
    is_operator = (place >= 0) & (place < len(table))
    return table[place * is_operator].where(is_operator, codes)
