def resume() -> None:
    raise NotImplementedError
