"""Reads the token out of an `Authorization` header."""

import hmac


def bears(authorization: str, token: str) -> bool:
    scheme, _, offered = authorization.partition(" ")
    return scheme.lower() == "bearer" and offered.isascii() and hmac.compare_digest(offered.strip(), token)
