"""Who may write. A forged label is a wrong release."""

from dataclasses import dataclass, field

from pickwatch.events.errors import UnauthorizedError
from pickwatch.monitor.transport.tokens import bears


@dataclass(frozen=True)
class Guard:
    token: str | None = field(default=None, repr=False)
    admin_token: str | None = field(default=None, repr=False)

    def check_writer(self, authorization: str) -> None:
        if self.token is not None and not bears(authorization, self.token):
            raise UnauthorizedError("writing needs the sidecar's token, as `Authorization: Bearer ...`")

    def check_admin(self, authorization: str) -> None:
        """Every agent holds the writers' token, so it must not be able to move a baseline."""
        if self.admin_token is None and self.token is not None:
            raise UnauthorizedError("promote and reset are off until the sidecar has an --admin-token")
        if self.admin_token is not None and not bears(authorization, self.admin_token):
            raise UnauthorizedError("promote and reset need the sidecar's admin token")
