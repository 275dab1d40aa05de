"""The errors that users see."""


class InputError(ValueError):
    """Bad data or options. The message names the place, the cause and what to do."""


class RunError(RuntimeError):
    """A run on good input could not finish."""
