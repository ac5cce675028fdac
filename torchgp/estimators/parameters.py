"""The estimators' keyword parameters, which are the settings."""

from dataclasses import field, make_dataclass
from typing import Any

import numpy as np

from torchgp.errors import SettingsError
from torchgp.settings import Settings

#: The parameter for each setting. scikit-learn has its own name for the seed.
NAMES = {name: "random_state" if name == "seed" else name for name in Settings.model_fields}

#: A base class with a real `__init__` signature, which is where scikit-learn finds parameters.
Parameters: Any = make_dataclass(
    "Parameters",
    [
        *(
            (
                NAMES[name],
                setting.annotation,
                field(default=None if setting.default == {} else setting.default),
            )
            for name, setting in Settings.model_fields.items()
        ),
        ("validation_extrapolate", str | int | None, field(default=None)),
    ],
    namespace={"__module__": __name__},
    kw_only=True,
    eq=False,
    repr=False,
)


def settings_of(estimator: Any) -> Settings:
    values = {name: getattr(estimator, parameter) for name, parameter in NAMES.items()}
    # What is left at its default is left out, for a preset to fill in.
    fields = Settings.model_fields
    values = {
        name: value
        for name, value in values.items()
        if not (value is fields[name].default or (value is None and fields[name].default == {}))
    }
    if isinstance(generator := values.get("seed"), np.random.RandomState | np.random.Generator):
        values["seed"] = int.from_bytes(generator.bytes(4))
    try:
        return Settings(**values)
    except SettingsError as error:
        name, separator, complaint = str(error).partition(":")
        raise SettingsError(NAMES.get(name, name) + separator + complaint) from None
