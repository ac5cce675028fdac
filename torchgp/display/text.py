"""Times and numbers as short text for a terminal."""


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def short_count(count: float) -> str:
    """Three digits and a prefix, as in 12.3k."""
    for prefix in ("", "k", "M", "G"):
        if count < 999.5:
            return f"{count:.3g}{prefix}"
        count /= 1000
    return f"{count:.3g}T"


def short_number(value: float, digits: int = 3) -> str:
    return f"{value:z.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def memory(count: int) -> str:
    return f"{count / 1e6:.0f} MB" if count < 1e9 else f"{count / 1e9:.1f} GB"
