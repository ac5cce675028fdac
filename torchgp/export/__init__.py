"""A formula in other notations. Each module imports only the library that it targets."""
