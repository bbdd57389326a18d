"""Why a server did not start."""


class ServerError(Exception):
    """A server could not be started. The message is for the person at the terminal."""


class UnavailableError(ServerError):
    """This machine lacks something that the server needs, and it could not be fetched."""
