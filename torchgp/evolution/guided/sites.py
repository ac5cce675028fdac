"""What the data asks of one node in each program, posed as a linear regression.

A move puts `view(b)` in a node's place, or joins it to the node. The value that the node would
need on each row, seen through the view's inverse, is the target for `b`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import ADD, CONSTANT
from torchgp.engine.data import Data
from torchgp.engine.editing import apply, splice, subtree
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.language.operators import Operator

REPLACE, ADD_TO, MULTIPLY = range(3)
_JOINS = {REPLACE: "{}", ADD_TO: "a + {}", MULTIPLY: "a*({})"}
#: A move lets this many of the program's other constants follow it.
FOLLOWERS = 8


class View(NamedTuple):
    """An invertible function of `b`, through which the data may ask for something simple."""

    form: str
    invert: Callable[[Tensor], Tensor]  # from view(b) to b
    slope: Callable[[Tensor, Tensor], Tensor]  # of view(b) by b, from view(b) and b


PLAIN = View("b", lambda u: u, lambda u, b: torch.ones_like(u))
RECIPROCAL = View("1/b", lambda u: 1 / u, lambda u, b: -u * u)
ROOT = View("c*sqrt(b)", lambda u: u * u, lambda u, b: 0.5 / u)
RECIPROCAL_ROOT = View("c/sqrt(b)", lambda u: u**-2, lambda u, b: -0.5 * u**3)
SQUARE = View("c*b**2", lambda u: u.abs().sqrt(), lambda u, b: 2 * u / b)
#: Here `b` is a product, and the regression finds the logarithm of its size.
LOGARITHM = View("b", lambda u: u.abs().log(), lambda u, b: u)


class Move(NamedTuple):
    """How `view(b)` meets a node: it replaces it, is added to it or multiplies it."""

    join: int
    view: View
    #: Whether it is a small step about the present values, which the node's constants follow.
    linearised: bool
    odds: float

    @property
    def form(self) -> str:
        """The new subtree as text, in which `a` is the old one."""
        return _JOINS[self.join].format(self.view.form)


def inverse_views(grammar: Grammar) -> Iterator[tuple[Operator, View]]:
    """The grammar's functions that can be undone, but for the root, with the view through each."""
    for op in grammar.operators:
        if op.inverse is not None and op.derivative is not None and op.name != "sqrt":
            yield op, View(f"{op.name}(b)", op.inverse, partial(_slope, op.derivative))


def _slope(derivative: Callable[..., tuple[Tensor, ...]], value: Tensor, b: Tensor) -> Tensor:
    return derivative(value, b)[0]


@lru_cache(maxsize=16)
def moves(grammar: Grammar, products: bool) -> tuple[Move, ...]:
    """The moves that find `b` as a product of powers, or as a weighted sum."""
    if products:
        return tuple(
            Move(j, LOGARITHM, small, 1) for j in (REPLACE, MULTIPLY) for small in (False, True)
        )
    listed = [Move(ADD_TO, PLAIN, True, 4), Move(REPLACE, PLAIN, True, 2)]
    listed += [Move(MULTIPLY, PLAIN, True, 1.5), Move(MULTIPLY, RECIPROCAL, True, 1)]
    for view, odds in (
        (PLAIN, 1),
        (RECIPROCAL, 1),
        (ROOT, 0.5),
        (RECIPROCAL_ROOT, 0.3),
        (SQUARE, 0.2),
    ):
        listed += [Move(REPLACE, view, False, odds), Move(MULTIPLY, view, False, 0.6 * odds)]
    for _, view in inverse_views(grammar):
        listed += [Move(REPLACE, view, False, 0.08), Move(MULTIPLY, view, False, 0.06)]
    return tuple(move for move in listed if grammar.spelling(move.form))


@dataclass(frozen=True)
class Sites:
    """The regression of `target` on `lever` times library entries, and on `followers`."""

    old: Population  # the subtree at each site
    target: Tensor  # (sites, rows)
    lever: Tensor  # (sites, rows)
    followers: Tensor  # (sites, followers, rows)
    wanted: Tensor  # (sites, rows): the value asked of view(b)

    def evened(self, chosen: Tensor) -> "Sites":
        """With less weight, at the `chosen` sites, on each row that is larger than the median."""
        sizes = self.target.abs()
        shares = (sizes.median(1, keepdim=True).values / sizes).nan_to_num(1.0).clamp(1e-12, 1)
        shares = shares.where(chosen[:, None], 1.0)
        followers = self.followers * shares[:, None]
        return Sites(self.old, self.target * shares, self.lever * shares, followers, self.wanted)


def pose(
    parents: Population,
    node: Tensor,  # (sites,)
    listed: tuple[Move, ...],
    move: Tensor,  # (sites,): places in `listed`
    goal: Tensor,  # (sites, rows): the values that each parent should have
    emphasis: Tensor,  # (sites, rows): the root of each row's weight
    data: Data,
    grammar: Grammar,
    backend: Backend,
) -> Sites:
    """The regression for `b` at one node of each parent."""
    old = subtree(parents, node)
    value = backend.values(link(old), data).double()
    # The derivative at a node is the Jacobian's column for a zero that is added there.
    probed = splice(parents, node, apply(ADD, old, grammar.constant(torch.zeros_like(node))))
    probe = probed.positions == node[:, None] + 1

    def of_move(read: Callable[[Move], int]) -> Tensor:
        return move.new_tensor(list(map(read, listed)))[move, None]

    join, linearised = of_move(lambda m: m.join), of_move(lambda m: m.linearised).bool()
    doomed = (probed.positions > (node - old.sizes)[:, None]) & (probed.positions <= node[:, None])
    tuned = (probed.codes == CONSTANT) & ~probe & ~(doomed & ((join == REPLACE) | ~linearised))
    tuned = probe | tuned & (tuned.cumsum(1) <= FOLLOWERS)
    programs = link(probed, tuned)
    jacobian = backend.jacobian(programs, data).double()
    slot = (tuned.cumsum(1) * probe).amax(1)[:, None, None].expand(-1, -1, len(data))
    residual, derivative = goal - jacobian[:, 0], jacobian.gather(1, slot)[:, 0]

    gain = derivative * value.where(join == MULTIPLY, 1.0)  # of the program by view(b)
    present = value.where(join == REPLACE, (join == MULTIPLY).double())
    wanted = present.where(linearised, present + residual / gain)
    target, lever = torch.empty_like(wanted), torch.empty_like(wanted)
    rows_by_view = defaultdict(list)
    for site, number in enumerate(move.tolist()):
        rows_by_view[listed[number].view].append(site)
    for view, sites in rows_by_view.items():
        here = move.new_tensor(sites)
        target[here] = b = view.invert(own := wanted[here])
        lever[here] = view.slope(own, b)
    lever = lever * gain
    target = target * lever + residual * linearised
    usable = (target + lever).isfinite()

    followers = jacobian.scatter_(1, slot, 0.0)[:, 1:] * (emphasis * usable)[:, None]
    # A constant that only scales a replaced subtree would bring that subtree back.
    scaling = derivative * value * emphasis
    lengths = followers.norm(dim=2) * scaling.norm(dim=1, keepdim=True)
    brings_back = (followers @ scaling[..., None])[..., 0].abs() > (1 - 1e-5) * lengths
    followers[brings_back & (join == REPLACE)] = 0
    target, lever = ((each * emphasis).where(usable, 0.0) for each in (target, lever))
    return Sites(old, target, lever, followers.nan_to_num(0.0), wanted)
