"""The failures that a caller is told about."""


class Refusal(Exception):
    """A request that effortgate will not or cannot serve. Each interface words it in its own protocol."""

    def __init__(self, status: int, code: str, message: str, *, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.retry_after = retry_after


class StoreUnavailable(Refusal):
    def __init__(self, cause: str) -> None:
        super().__init__(503, "store_unavailable", f"The database is unavailable: {cause}", retry_after=5)


class SettingsError(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(400, "invalid_settings", message)
