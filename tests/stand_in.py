"""A stand-in for a CUDA device, on a machine that has none.

Its tensors say that they are on `cuda:0`, and hold their numbers on the host. As a card does, it
refuses to mix them with the host's. It counts the launches, and the times that the host would wait.
"""

from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from torchgp.engine import devices
from torchgp.engine.data import HOST
from torchgp.engine.gpu.backend import TritonBackend
from torchgp.engine.grouped import GroupedData
from torchgp.engine.linking import Linked
from torchgp.evolution.guided.pursuit import pursue
from torchgp.fitting.grouped import GroupObjective
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, RowObjective

CARD = torch.device("cuda", 0)
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # host indices are allowed
_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "allclose", "bincount"}
_WAITING |= {"_unique2", "unique_dim", "unique_consecutive", "_linalg_check_errors"}
_FREE = {"empty", "new_empty", "empty_like", "_unsafe_view"}
_MOVES = {torch.Tensor.to, torch.Tensor.cpu, torch.Tensor.cuda}


class OnCard(torch.Tensor):
    """To torch's C++ it is a CPU tensor, since a CPU build cannot even index any other."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_cpu = CARD, True, False

    def __new__(cls, held):
        with torch.inference_mode(False):
            layout = held.shape, held.stride(), held.storage_offset()
            self = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype)
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if _is_composite(func):  # in inference mode, such operations arrive whole
            return func.decompose(*args, **kwargs)
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        Card.current.account(func, args, tensors)
        result = func(*tree_map(_held, args), **tree_map(_held, kwargs))
        given = {id(_held(each)): each for each in tensors} if func._schema.is_mutable else {}
        return tree_map_only(
            torch.Tensor, lambda each: given[id(each)] if id(each) in given else cls(each), result
        )

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self.cpu().numpy()

    def __repr__(self):
        return f"OnCard({self.held})"


def _held(value):
    return value.held if isinstance(value, OnCard) else value


class Card(TorchFunctionMode):
    """Places tensors, and counts `launches` and `waits` by the name of the operation."""

    current = None

    def __init__(self):
        super().__init__()
        self.launches, self.waits = Counter(), Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in _MOVES:
            return self._move(func, args[0], args[1:], kwargs)
        device = kwargs.get("device")
        if func is torch.Tensor.new_tensor and device is None:
            device = args[0].device
        if device is None:
            return func(*args, **kwargs)
        made = func(*map(_held, args), **kwargs | {"device": HOST})
        if torch.device(device).type != "cuda":
            return made
        self.launches[func.__name__] += func.__name__ not in _FREE
        self.waits[func.__name__] += func.__name__.endswith("tensor")  # from the host's numbers
        return OnCard(made)

    def _move(self, func, tensor, args, kwargs):
        device, dtype, queued = HOST if func is torch.Tensor.cpu else CARD, None, False
        if func is torch.Tensor.to:
            if args and torch.is_tensor(args[0]):
                args = (args[0].device, args[0].dtype)
            copies = kwargs.pop("copy", False)
            device, dtype, queued, _ = torch._C._nn._parse_to(*args, **kwargs)
            if device is None or device.type == tensor.device.type:
                return tensor.to(dtype or tensor.dtype, copy=copies)
        elif device == tensor.device:
            return tensor
        self.launches["copy"] += 1
        self.waits["copy"] += device.type == "cpu" or not queued
        copy = _held(tensor).to(dtype or tensor.dtype, copy=True)
        return OnCard(copy) if device.type == "cuda" else copy

    def account(self, func, args, tensors):
        name = func.overloadpacket.__name__
        indices = [each for each in args[1] if each is not None] if name in _INDEXING else []
        waits = any(each.dtype == torch.bool or not each.is_cuda for each in indices)
        if any(t.ndim and not t.is_cuda and all(t is not i for i in indices) for t in tensors):
            if name != "copy_":
                raise RuntimeError(f"{func} found tensors on two devices, cuda:0 and cpu")
            waits = True
        unordered = name == "bincount" and len(tensors) > 1
        unordered |= name == "cumsum" and args[0].is_floating_point()
        if unordered and torch.are_deterministic_algorithms_enabled():
            raise RuntimeError(f"{func} has no deterministic implementation on CUDA")
        self.waits[name] += waits or name in _WAITING
        self.launches[name] += not func.is_view and name not in _FREE


def _is_composite(func):
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key)


class Interpreted(TritonBackend):
    """Runs the kernels on the stand-in's tensors, under Triton's interpreter."""

    def launch(self, kernel, grid, *arguments, **constants):
        assert all(each.is_cuda for each in arguments if torch.is_tensor(each)), kernel.__name__
        Card.current.launches[kernel.__name__] += 1
        with torch._C.DisableTorchFunction():
            self.execute(kernel, grid, *map(_held, arguments), **constants)

    execute = TritonBackend.launch


class Answered(Interpreted):
    """Does all of the host's part, but takes its results from the CPU's faster kernels."""

    def execute(self, *arguments, **constants):
        pass

    def run(self, programs, columns):
        result = super().run(programs, columns)
        with torch._C.DisableTorchFunction():
            result.held.copy_(self._host.run(_on_host(programs), columns.held.contiguous()))
        return result

    def group_values(self, programs, block):
        result = super().group_values(programs, block)
        with torch._C.DisableTorchFunction():
            result.held.copy_(self._host.group_values(_on_host(programs), _block_on_host(block)))
        return result

    def pursue(self, sites, columns, handicap, starts, steps):
        super().pursue(sites, columns, handicap, starts, steps)
        regressions = sites.residual, sites.lever, sites.basis
        return pursue(*regressions, columns, handicap, starts, steps, self._host)

    def add_gram(self, programs, block, ceiling, gram):
        sums = gram.held.clone()
        super().add_gram(programs, block, ceiling, gram)
        with torch._C.DisableTorchFunction():
            block = _block_on_host(block)
            self._host.add_gram(_on_host(programs), block, _held(ceiling), sums)
            gram.held.copy_(sums)

    def levenberg_marquardt(self, views, descent, check):
        if (unanswered := super().levenberg_marquardt(views, descent, check)) is None:
            return None
        with torch._C.DisableTorchFunction():
            views = [(_on_host(programs), _rows_on_host(data)) for programs, data in views]
            effort = Effort(descent.iterations, descent.damping, descent.tolerance)
            start, objective = views[0][0].parameters, RowObjective(views, self._host, 1)
            if isinstance(views[0][1], GroupedData):
                objective = GroupObjective([(p.at(start[:0]), d) for p, d in views], self._host)
            objective.start = start
            found = levenberg_marquardt(objective, effort)
        return tuple(OnCard(each) if unanswered[0].is_cuda else each for each in found)


def _on_host(programs):
    trees = programs.trees
    trees = trees.with_nodes(_held(trees.codes), _held(trees.constants))
    return Linked(trees, _held(programs.slots), _held(programs.parameters))


def _block_on_host(block):
    return replace(block, columns=block.columns.held, edges=_held(block.edges))


def _rows_on_host(data):
    if isinstance(data, GroupedData):  # only a search has groups, and its table is the host's
        return data
    return data.changed(X=_held(data.X), y=_held(data.y), weights=_held(data.weights), device=HOST)


@contextmanager
def stand_in(backend=Answered, free_bytes=1 << 36):
    """Within it, torch finds one card, whose `triton` back end is `backend`."""
    card = Card.current = Card()
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "memory_reserved": 0}
    answers |= {"set_device": None, "mem_get_info": (free_bytes, free_bytes)}
    answers |= {"device": nullcontext(), "_lazy_init": None}
    fakes = {name: lambda *_, answer=answer: answer for name, answer in answers.items()}
    # Caches of its own, so that no back end or probe outlives it.
    cached = {n: cache(getattr(devices, n).__wrapped__) for n in ("resolve_backend", "_card_works")}
    with (
        patch.multiple(torch.cuda, **fakes),
        patch.multiple(devices, _triton=backend, **cached),
        patch("torchgp.engine.threads.thread_count", lambda: 1),  # a mode is one thread's
        card,
    ):
        yield card
