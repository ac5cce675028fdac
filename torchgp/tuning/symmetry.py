"""Changes of the constants that leave a formula's values as they are, and one choice among them.

Two terms of one kind can change places, a width can change its sign, and a phase can turn. The
formula's shape proposes such changes, and its values on the rows say which are real.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.language.losses import SQUARED
from torchgp.language.nodes import Node, Variable, fold
from torchgp.language.operators import Operator
from torchgp.problems.weighting import host
from torchgp.tuning.forms import Form
from torchgp.tuning.group_surface import GroupSurface
from torchgp.tuning.naming import listed
from torchgp.tuning.structure import angles, phases, size_rule

SAME = 1e-16  # values are the same if their differences have less than this share of their squares
FOLLOWING = Effort(60, damping=1e-6, tolerance=1e-3)  # in which the other constants follow a change
ROWS = 256  # of each group
MOST_PAIRED = 10  # constants, among which any two are tried in each other's place
APART, AS_GOOD = 3.0, 0.1  # standard errors to another fit, and the chi-squared that it may lose


class Change(NamedTuple):
    """Exchanges `pairs` of parameters, or else multiplies and shifts one."""

    keys: tuple[int, ...]  # the one, or the pair by which terms are ordered; the others may follow
    pairs: tuple[tuple[int, int], ...] = ()
    factor: Tensor | float = 1.0  # or one for each group
    shift: float = 0.0

    def of(self, points: Tensor, groups: Tensor) -> Tensor:
        """The `points` (groups, parameters) of some `groups`, changed."""
        changed = points.clone()
        factor = self.factor[groups] if isinstance(self.factor, Tensor) else self.factor
        for i, j in self.pairs:
            changed[:, [i, j]] = points[:, [j, i]]
        changed[:, self.keys[0]] = changed[:, self.keys[0]] * factor + self.shift
        return changed


class Symmetries:
    """Those of a formula near its fit `points` (groups, parameters), where `shared` are common."""

    def __init__(
        self,
        surface: GroupSurface,
        form: Form,
        names: Sequence[str],
        points: Tensor,
        shared: Tensor,
    ) -> None:
        self.form, self.names, self.points, self.shared = form, names, points, shared
        self.surface, self.phases = surface, phases(form)
        linear, self.angles = surface.plain.linear, angles(form)
        self.nonlinear = [i for i in range(len(names)) if i not in (*linear, *self.phases)]
        negative = (points < 0).any(0) | bool(self.angles)  # a lower frequency may be negative
        flips = [Change((i,), factor=-1) for i in self.nonlinear if negative[i]]
        self.changes = [*flips, *self._exchanges()]
        self.probe = int(surface.sizes.argmax())
        if self.changes:
            real = self._tried(torch.tensor([self.probe]), self.changes)[1][0].tolist()
            self.changes = [each for each, kept in zip(self.changes, real, strict=True) if kept]

    def _exchanges(self) -> list[Change]:
        twins, places = _twins(self.form)
        if len(self.nonlinear) <= MOST_PAIRED:
            covered = {frozenset(pair) for pairs in twins for pair in pairs}
            twins += [(p,) for p in combinations(self.nonlinear, 2) if frozenset(p) not in covered]
        rank, found = [_natural(name) for name in self.names], []
        for pairs in twins:
            if keys := [pair for pair in pairs if set(pair) <= set(self.nonlinear)]:
                key = min(keys, key=lambda pair: pair[0] not in places)
                found.append(Change(tuple(sorted(key, key=rank.__getitem__)), pairs))
        return sorted(found, key=lambda change: [rank[i] for i in change.keys])

    def _tried(self, groups: Tensor, changes: Sequence[Change]) -> tuple[Tensor, Tensor]:
        """The points (groups, changes, parameters) after each, and whether the values are kept."""
        surface, points = self.surface.of(groups).sampled(ROWS), self.points[groups]
        values = surface.values(points)
        surface = surface.on(surface.plain.data.changed(y=values, weights=None, loss=SQUARED))
        limit = SAME * values.new_zeros(len(groups)).index_add_(0, surface.group, values.square())
        changed = torch.stack([change.of(points, groups) for change in changes], 1)
        if (bounds := surface.plain.bounds) is not None:
            changed = changed.clamp(*bounds)
        if not (same := surface.loss(changed) <= limit[:, None]).all():
            free = torch.ones(changed.shape[1:], dtype=torch.bool)
            for row, change in zip(free, changes, strict=True):
                row[list(change.keys)] = False
            moved = surface.descend(changed, free, levenberg_marquardt, FOLLOWING, project=True)
            changed = changed.where(same[..., None], moved)
        return changed, surface.loss(changed) <= limit[:, None]

    def _apply(self, change: Change, wanted: Tensor, fewer_negatives: bool = False) -> None:
        """To the groups that want it. One that moves a shared constant is for all or none."""
        if not wanted.any():
            return
        groups = wanted.nonzero()[:, 0] if not self.shared.any() else torch.arange(len(wanted))
        before, wanted = self.points[groups], wanted[groups]
        after, same = (each[:, 0] for each in self._tried(groups, [change]))
        if fewer_negatives:
            signs = ((before < 0).long() - (after < 0).long()).index_fill(
                1, torch.tensor(self.phases), 0
            )
            wanted = signs.sum(1) > 0
        kept, alike = (
            (after.isclose(other, 1e-6, 0) | ~self.shared).all(1) for other in (before, after[0])
        )
        if not kept.all() and (same & alike).all() and wanted.double().mean() > 0.5:
            self.points = after[0].where(self.shared, after)
        else:
            chosen = wanted & same & kept
            self.points = self.points.clone()
            self.points[groups[chosen]] = before.where(self.shared, after)[chosen]

    def ordered(self, start: np.ndarray) -> Tensor:
        """The points with one choice in every group: that of `start`, where it is not NaN.

        Otherwise constants are positive, and the term that is named first acts first: it has the
        faster rate, the shorter time or the earlier peak.
        """
        powers = size_rule(self.form, len(start))[:, :-2].sum(1) if self.changes else start
        for angle in self.angles:
            self._unalias(angle, start)
        for change in self.changes:
            if not change.pairs:
                (i,) = change.keys
                self._apply(change, self.points[:, i] * (-1 if start[i] < 0 else 1) < 0)
                continue
            i, j = change.keys
            rising = start[i] < start[j] if abs(start[i] - start[j]) > 0 else powers[i] > 0.5
            gap = self.points[:, j] - self.points[:, i]
            if powers[i] < -0.5 and not abs(start[i] - start[j]) > 0:  # a rate of either sign
                gap = self.points[:, j].abs() - self.points[:, i].abs()
            self._apply(change, gap < 0 if rising else gap > 0)
        for i in self.phases:
            if not (start < 0).any():
                self._apply(Change((i,), shift=math.pi), (self.points < 0).any(1), True)
            self._wrap(i, start[i])
        return self.points

    @np.errstate(all="ignore")
    def _unalias(self, angle: Form, start: np.ndarray) -> None:
        """On evenly spaced rows, a wave that turns by over half a turn a row has a slower twin."""
        used = sorted({slot - 1 for slot in angle.slots if slot})
        formula = angle.with_variables({i: self.names[i] for i in used}).expression
        group, X = self.surface.group.numpy(), host(self.surface.plain.data.X)
        values = formula(np.hstack([X, host(self.points[:, used])[group]]))
        order = np.lexsort((values, group))
        steps, least = np.diff(values[order]), np.full(len(self.points), np.inf)
        inside = (np.diff(group[order]) == 0) & (steps > 0)
        np.minimum.at(least, group[order][1:][inside], steps[inside])
        turns = torch.from_numpy(least / (2 * math.pi))
        ratio = (1 - turns.round() / turns).nan_to_num(1.0)
        for i in (each for each in used if each in self.nonlinear):
            before = self.points[:, i].abs()
            for factor in (ratio, 1 / ratio):  # of a frequency, and of a period
                gaps = (torch.stack([before * factor.abs(), before]) - abs(start[i])).abs()
                wanted = (ratio != 1) & (self.points[:, i].abs() == before) & ~(gaps[0] > gaps[1])
                self._apply(Change((i,), factor=factor), wanted)

    def _wrap(self, i: int, start: float) -> None:
        """Puts a phase within half a turn of its start, or else of the groups' mean."""
        phase = self.points[:, i]
        centre = torch.atan2(phase.sin().sum(), phase.cos().sum()) if np.isnan(start) else start
        wrapped = phase - 2 * math.pi * ((phase - centre) / (2 * math.pi)).round()
        if (bounds := self.surface.plain.bounds) is not None:
            wrapped = wrapped.where(wrapped.clamp(bounds[0][i], bounds[1][i]) == wrapped, phase)
        self.points = self.points.clone()
        self.points[:, i] = wrapped

    def _exchanged(self) -> Iterator[tuple[Change, Tensor, Tensor]]:
        """Each exchange, the constants of the group `probe` after it, and which of them moved."""
        if exchanges := [each for each in self.changes if each.pairs]:
            others, same = (each[0] for each in self._tried(torch.tensor([self.probe]), exchanges))
            moved = ~others.isclose(self.points[self.probe], 1e-6, 0)
            yield from compress(zip(exchanges, others, moved, strict=True), same.tolist())

    def is_broken_by(self, shared: Tensor) -> bool:
        """Whether terms could change places, but for the `shared` constants of one of them."""
        return any(_breaks(shared, change, moved) for change, _, moved in self._exchanged())

    def notes(self, determined: Sequence[bool], label: str | None = None) -> Iterator[str]:
        """Of the exchanges among constants that are `determined` in the group `probe`."""
        point, said = self.points[self.probe], set[int]()
        for change, other, moved in self._exchanged():
            keys = change.keys
            if _breaks(self.shared, change, moved) or any(
                i in said or not determined[i] for i in keys
            ):
                continue
            family = {i for c in self.changes if set(c.keys) & set(change.keys) for i in c.keys}
            said |= family
            names = [self.names[i] for i in sorted(family, key=lambda i: -float(point[i]))]
            yield (
                f"{self._another(other, moved, label)}. {listed(names)} can change places; here "
                f"{' > '.join(names)}{' in every group' * (label is not None)}"
            )

    def rival_notes(
        self, group: int, rivals: Tensor, excess: Tensor, errors: np.ndarray, label: str | None
    ) -> list[str]:
        """Of the first of `rivals` (rivals, parameters) that is far off, though no change leads
        there, and whose `excess` of chi-squared is slight. `errors` are the constants' own.
        """
        if not self.nonlinear or not (errors[self.nonlinear] > 0).all():
            return []
        own = self.points[group, self.nonlinear].abs()
        scale = torch.from_numpy(errors[self.nonlinear]).maximum(1e-4 * own)
        distance = (rivals[:, self.nonlinear, None].abs() - own).abs() / scale
        far = (distance.amin(2).amax(1) > APART) & (excess.abs() < AS_GOOD)
        if any(change.pairs for change in self.changes):  # other constants may follow an exchange
            far &= distance.amin(1).amin(1) > APART
        moved = torch.ones_like(self.shared)
        return [self._another(other, moved, label) for other in rivals[far][:1]]

    def _another(self, other: Tensor, moved: Tensor, label: str | None) -> str:
        values = (f"{self.names[i]} = {other[i]:.5g}" for i in moved.nonzero()[:, 0].tolist())
        where = "" if label is None else f' (in the group "{label}")'
        return f"another set of constants fits equally well: {', '.join(values)}{where}"


def _breaks(shared: Tensor, change: Change, moved: Tensor) -> bool:
    """Whether an exchange, by which some constants `moved`, mixes shared ones and a group's own."""
    mixed = any(shared[i] != shared[j] for i, j in change.pairs)
    return mixed or bool((moved & shared).any() and not shared[change.keys[0]])


def _natural(name: str) -> list[tuple[int, str]]:
    """The key that sorts names as a person does: k2 before k10."""
    return [(int(n or 0), text) for n, text in re.findall(r"(\d{0,9})(\D*)", name.casefold())]


def _twins(form: Form) -> tuple[list[tuple[tuple[int, int], ...]], set[int]]:
    """For each two largest subtrees of one shape, the parameters that have one place in both.

    Also the parameters that are added to a column or taken from it, as a peak's place is.
    """
    slotted, places = form.inlined(), set[int]()
    slots = (slot for node, slot in slotted if isinstance(node, float))
    by_shape: dict[tuple[Node | None, ...], list[tuple[int, ...]]] = defaultdict(list)
    Subtree = tuple[tuple[Node | None, ...], tuple[int, ...]]

    def constant(value: float) -> Subtree:
        return ((None,), (slot - 1,)) if (slot := next(slots)) else ((value,), ())

    def applied(op: Operator, *parts: Subtree) -> Subtree:
        shape = (*(node for nodes, _ in parts for node in nodes), op)
        own = tuple(index for _, indices in parts for index in indices)
        if op.name in ("add", "sub") and len(shape) == 3:
            places.update(own if len(own) == 1 else ())
        by_shape[shape].append(own)
        return shape, own

    fold((node for node, _ in slotted), constant, lambda i: ((Variable(i),), ()), applied)
    found: dict[frozenset[frozenset[int]], tuple[tuple[int, int], ...]] = {}
    for subtrees in by_shape.values():
        for one, other in combinations(dict.fromkeys(subtrees), 2):
            pairs = tuple(dict.fromkeys((i, j) for i, j in zip(one, other, strict=True) if i != j))
            if len({index for pair in pairs for index in pair}) == 2 * len(pairs):
                found[frozenset(map(frozenset, pairs))] = pairs
    return [pairs for key, pairs in found.items() if not any(key < k for k in found)], places
