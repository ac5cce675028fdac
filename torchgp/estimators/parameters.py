"""The estimators' keyword parameters, which are the settings."""

from collections.abc import Collection
from dataclasses import field, make_dataclass
from typing import Any

import numpy as np

from torchgp.errors import SettingsError
from torchgp.settings import Settings

#: The parameter for each setting. scikit-learn has its own name for the seed.
NAMES = {name: "random_state" if name == "seed" else name for name in Settings.model_fields}
#: It also forbids a dict as a default.
_DEFAULTS = {
    name: None if setting.default == {} else setting.default
    for name, setting in Settings.model_fields.items()
}

#: A base class with a real `__init__` signature, which is where scikit-learn finds parameters.
Parameters: Any = make_dataclass(
    "Parameters",
    [
        (NAMES[name], setting.annotation, field(default=_DEFAULTS[name]))
        for name, setting in Settings.model_fields.items()
    ],
    namespace={"__module__": __name__},
    kw_only=True,
    eq=False,
    repr=False,
)


def settings_of(estimator: Any, named: Collection[str], resuming: bool) -> Settings:
    """A preset fills in the parameters that are at their defaults, unless the user `named` them."""
    values = {}
    for name, default in _DEFAULTS.items():
        value = getattr(estimator, NAMES[name])
        at_default = type(value) is type(default) and value == default
        if not at_default or (NAMES[name] in named and default is not None):
            values[name] = value
    if isinstance(generator := values.get("seed"), np.random.RandomState | np.random.Generator):
        values["seed"] = None if resuming else int.from_bytes(generator.bytes(4))
    try:
        return Settings(**values)
    except SettingsError as error:
        name, separator, complaint = str(error).partition(":")
        raise SettingsError(NAMES.get(name, name) + separator + complaint) from None
