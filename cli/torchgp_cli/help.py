"""The order of a command's --help: first the few options that most people need."""

from typing import Any

from typer.core import TyperCommand

#: By command. One that is not here has few options, and declares them in order of use.
COMMON = {
    "fit": "target ignore max_time sigma group time task out seed json",
    "tune": "target sigma group shared init bounds out json",
    "simulate": "start until step",
    "resume": "max_time generations",
    "export": "to out data digits",
    "report": "data out",
}
MORE = "More options"  # the heading of the other options that have none


class Command(TyperCommand):
    """Rich lists the options that have no heading first, so only the common ones go without."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        common = COMMON.get(self.name or "", "").split()
        options: list[Any] = [each for each in self.params if each.param_type_name == "option"]
        for each in options if common else ():
            each.rich_help_panel = None if each.name in common else each.rich_help_panel or MORE
        first = [each for name in common for each in options if each.name == name]
        last = [each for each in options if each.rich_help_panel == MORE]
        self.params = [*first, *(each for each in self.params if each not in first + last), *last]
