"""One record for each loss. Scoring, refinement, guided mutation and the pick follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

#: An error below this share of the values counts as that share, where it is divided by.
_KINK = 1e-6
_TINY = 1e-30


@dataclass(frozen=True)
class Loss:
    """Its functions take the prediction, the target and `parameter`.

    They are written as operators are, so that the CPU kernel is generated from them.
    """

    name: str
    value: Callable[[Any, Any, Any], Any] = field(repr=False)
    #: The residual and the weight of the square that stands for the loss near the prediction:
    #: their product is half the loss's downward slope.
    square: Callable[[Any, Any, Any], tuple[Any, Any]] = field(repr=False)
    #: The power of the error with which it grows. Its likelihood is that of this power.
    degree: float = 2.0
    quadratic: bool = False  # whether linear weights have a closed form
    #: Whether the square that stands for it at the target is close enough to solve them by.
    nearly_quadratic: bool = False
    robust: bool = False  # whether a gross error pulls no harder than a moderate one
    parameter: float = 0.0
    #: What it asks of the target: the words, and the test of each value.
    domain: tuple[str, Callable[[Any], Any]] | None = field(default=None, repr=False)

    def __call__(self, prediction: Any, target: Any) -> Any:
        return self.value(prediction, target, self.parameter)

    @property
    def has_linear_weights(self) -> bool:
        """Whether the weights of a sum's terms can be solved for, exactly or nearly."""
        return self.quadratic or self.nearly_quadratic

    def near(self, prediction: Any, target: Any) -> tuple[Any, Any]:
        return self.square(prediction, target, self.parameter)


def _per_error(p: Any, y: Any) -> Any:
    return 0.5 / (y - p).abs().maximum(_KINK * (y.abs() + p.abs()) + _TINY)


def _side(p: Any, y: Any, level: Any) -> Any:
    above = y * 0 + level
    return above.where(y > p, 1 - above)


def _huber(p: Any, y: Any, delta: Any) -> Any:
    size = (y - p).abs()
    inner = size.minimum(y * 0 + delta)
    return inner * (size - 0.5 * inner)


def _deviance(p: Any, y: Any, _: Any) -> Any:
    # The root makes a negative mean undefined on rows with a count of zero too.
    return 2 * ((y * (y / p).log()).where(y > 0, 0 * p.sqrt()) - (y - p)).abs()


def _log_loss(p: Any, y: Any, _: Any) -> Any:
    return (1 + (-p.abs()).exp()).log() + 0.5 * (p.abs() - (2 * y - 1) * p)


def _log_loss_square(p: Any, y: Any, _: Any) -> tuple[Any, Any]:
    side, small = 2 * y - 1, (-p.abs()).exp()
    wrong = small.where(side * p > 0, 1.0) / (1 + small)
    # The true curvature vanishes on a row that is badly wrong, which would ask for a huge step.
    right = (1 - wrong).where(wrong < 0.9, 0.1)
    return side / right, 0.5 * wrong * right


def _log_error(p: Any, y: Any, floor: Any) -> Any:
    """The difference of sign(v)*log(1 + |v|/floor) between the target and the prediction."""
    side, own = (y * 0 + 1).where(y >= 0, -1.0), floor + p.abs()
    ratio = (floor + y.abs()) / own.where(side * p >= 0, floor * (floor / own))
    return side * ratio.log()


def _log_error_square(p: Any, y: Any, floor: Any) -> tuple[Any, Any]:
    own = floor + p.abs()
    return _log_error(p, y, floor) * own, 1 / own / own


def _squared_log_error(p: Any, y: Any, floor: Any) -> Any:
    error = _log_error(p, y, floor)
    return error * error


_RECORDS = (
    Loss(
        "squared",
        lambda p, y, _: (y - p) * (y - p),
        lambda p, y, _: (y - p, y * 0 + 1),
        quadratic=True,
    ),
    Loss(
        "absolute",
        lambda p, y, _: (y - p).abs(),
        lambda p, y, _: (y - p, _per_error(p, y)),
        degree=1,
        robust=True,
    ),
    Loss(
        "huber",
        _huber,
        lambda p, y, delta: (y - p, 0.5 * delta / (y - p).abs().maximum(y * 0 + delta)),
        degree=1,
        robust=True,
    ),
    Loss(
        "quantile",
        lambda p, y, level: _side(p, y, level) * (y - p).abs(),
        lambda p, y, level: (y - p, _side(p, y, level) * _per_error(p, y)),
        degree=1,
        robust=True,
    ),
    Loss(
        "relative",
        lambda p, y, _: ((y - p) / y) * ((y - p) / y),
        lambda p, y, _: (y - p, 1 / (y * y)),
        quadratic=True,
        domain=("other than zero", lambda y: y != 0),
    ),
    Loss(
        "poisson",
        _deviance,
        lambda p, y, _: (y - p, 1 / (p.abs() + _TINY)),
        domain=("zero or more", lambda y: y >= 0),
    ),
)

#: The losses of a regression, by name.
LOSSES = {record.name: record for record in _RECORDS}
SQUARED = LOSSES["squared"]
#: Of a prediction that is the logarithm of the odds, and a target of 1 or 0.
LOGISTIC = Loss("logistic", _log_loss, _log_loss_square, degree=1)
#: Of the logarithms, for noise in proportion. Within its parameter of zero it turns linear, so
#: that it serves a target of either sign.
LOG_SQUARED = Loss("log-squared", _squared_log_error, _log_error_square, nearly_quadratic=True)
#: The setting under which a search learns the noise, beginning with the squared error.
AUTO = "auto"
