"""What Hansa raises. Each message names the cause and, where there is one, the cure."""


class HansaError(Exception):
    """The base class of Hansa's errors."""


class UsageError(HansaError, ValueError):
    """An option is unknown, or has a value that it cannot take."""


class ProgramError(HansaError, TypeError):
    """A program does not parse or does not type-check."""


class DataError(HansaError, ValueError):
    """A file or a value is malformed, or does not fit the request."""


class RunError(HansaError, RuntimeError):
    """A computation failed while it ran."""


class SystemRefusedError(HansaError, OSError):
    """The operating system or a library refused."""


class LimitError(HansaError, ValueError):
    """Input is past a documented limit."""


class CancelledError(HansaError):
    """A run was stopped."""


class UnavailableError(HansaError):
    """A temporary failure. If an external function raises it, the context tries the call again."""


class HansaWarning(UserWarning):
    """What the command line would print as a warning."""
