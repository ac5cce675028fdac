"""A console for progress, which no reader's leaving may turn into the end of a search."""

import os

from rich.console import Console


class Screen(Console):
    """Falls silent when its pipe closes, as after `| head`. Rich's own would exit."""

    def on_broken_pipe(self) -> None:
        self.quiet = True
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, self.file.fileno())  # for whatever else writes there
        os.close(nowhere)
