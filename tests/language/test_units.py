import re

import pytest

from torchgp import Job, SettingsError
from torchgp.language.units import exponents


@pytest.mark.parametrize(
    ("unit", "pints", "other"),
    [
        ("Nm", "number_meter", "N*m"),
        ("kNm/s", "kilonumber_meter", "N*m"),
        ("mPas", "millipascal", "Pa*s"),
        ("AU", "absorbance_unit", "astronomical_unit"),
        ("pH", "picohenry", "acidity"),
        ("C", "coulomb", "degC"),
        ("J/(kg*C)", "coulomb", "degC"),
        ("F", "farad", "degF"),
        ("ppt", "picopint", "ratio"),
        ("gauss", "Gaussian gauss", "T for gauss"),
        ("kOe", "Gaussian kilooersted", "SI unit"),
    ],
)
def test_a_symbol_with_two_meanings_names_both(unit, pints, other):
    with pytest.raises(SettingsError, match=f"{pints}.*{re.escape(other)}"):
        exponents({"x": unit}, False)


@pytest.mark.parametrize(
    ("unit", "same"),
    [
        ("N*m", "J"),
        ("°C", "K"),
        ("coulomb", "A*s"),
        ("uF/m²", "farad/m**2"),
        ("V/Hz**0.5", "V*s^.5"),
    ],
)
def test_plain_symbols_are_taken(unit, same):
    found = exponents({"x": unit, "y": same}, False)
    assert found["x"].tolist() == found["y"].tolist() and found["x"].any()


def test_a_fit_says_how_it_read_the_units(tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n1,2\n2,3\n")
    said = []
    Job.of({"data": tmp_path / "t.csv", "units": {"a": "ms", "y": "1"}}).problem(said.append)
    assert "Units: a in millisecond, y in dimensionless" in said
