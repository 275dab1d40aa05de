"""These are the errors that users see. None of them shows the password or the signature in a URL."""

import re

_SECRETS = re.compile(
    r"(?i)(?P<user>://[^/\s:@]*:)\S*(?=@)|(?P<key>[?&;][\w-]*(?:sig|signature|token|password|key|credential)=)[^\s&'\"]+"
)


def without_secrets(text: str) -> str:
    return _SECRETS.sub(lambda match: f"{match['user'] or match['key']}***", text)


class InputError(ValueError):
    """The data or the options are bad. The message names the place, the cause and what to do."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class RunError(RuntimeError):
    """A run on good input could not finish."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))
