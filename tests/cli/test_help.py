import re

import pytest

from torchgp_cli.help import COMMON


@pytest.mark.parametrize("name", COMMON)
def test_the_common_options_come_first_and_alone(command, name):
    first_panel = command(name, "--help").out.partition(" Options ")[2].partition("╰")[0]
    listed = re.findall(r"^│ --([\w-]+)", first_panel, re.MULTILINE)
    assert listed == [*COMMON[name].replace("_", "-").split(), "help"]
