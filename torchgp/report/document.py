"""A template and its charts as one HTML file that asks for nothing else."""

import base64
import hashlib
import re
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from torchgp.errors import RunError
from torchgp.export.plain import strict_json
from torchgp.report.panels import DARK, TEMPLATE, Panel

MAX_BYTES = 9_500_000
_ATTEMPTS = 8
_BREAKS, _SHORT = re.compile(r"(?<=[^*][*/(])(?!\*)"), 30
_RESOLVED = 1e-3  # of its size, the least spread of a column that float32 is trusted to draw


class _Charts:
    """Collects the charts that a template places. A column that several share is kept once."""

    def __init__(self) -> None:
        self.figures: list[dict[str, Any]] = []
        self.arrays: dict[tuple[str, tuple[int, ...], bytes], int] = {}

    def add(self, panel: Panel) -> int:
        self.figures.append({"data": self._plain(panel.data), "layout": self._plain(panel.layout)})
        return len(self.figures) - 1

    def contents(self) -> dict[str, Any]:
        arrays = [
            {"dtype": dtype, "shape": shape, "bdata": base64.b64encode(data).decode()}
            for dtype, shape, data in self.arrays
        ]
        return {"figures": self.figures, "arrays": arrays, "template": TEMPLATE, "dark": DARK}

    def _plain(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._plain(each) for each in value]
        if isinstance(value, np.ndarray):
            dtype = "f4" if _fits_float32(value) else "f8"
            key = (dtype, value.shape, value.astype(f"<{dtype}").tobytes())
            return {"column": self.arrays.setdefault(key, len(self.arrays))}
        return strict_json(value)


def _fits_float32(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    sizes = np.abs(known[known != 0])
    if values.dtype == np.float32 or not sizes.size:
        return True
    in_range = float(sizes.min()) > 1e-37 and float(sizes.max()) < 1e37
    return in_range and bool(np.ptp(known) > _RESOLVED * sizes.max())


def _breakable(formula: str) -> Markup:
    """A long one can end a line after an operator, so that no number need be cut in two."""
    return Markup("<wbr>").join(_BREAKS.split(formula) if len(formula) > _SHORT else [formula])


def render(template: str, **context: Any) -> str:
    assets = files(__package__) / "assets"
    own = [(assets / name).read_text("utf-8") for name in ("wrapping.js", "report.js")]
    scripts = [get_plotlyjs(), *own]
    hashes = [base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["breakable"] = _breakable
    environment.globals["charts"] = _Charts()
    return environment.get_template(template).render(
        context, scripts=[Markup(each) for each in scripts], hashes=hashes
    )


def fitted(page: Callable[[float], str]) -> bytes:
    """The page in as much detail, from 1 down, as stays within MAX_BYTES."""
    detail, library = 1.0, len(get_plotlyjs().encode())
    for _ in range(_ATTEMPTS):
        content = page(detail).encode(errors="replace")
        if len(content) <= MAX_BYTES:
            return content
        detail *= 0.8 * (MAX_BYTES - library) / (len(content) - library)
    raise RunError("even the picked formula alone is too large for a report of under 10 MB")
