"""Strings that no user's text holds, to mark places in a text while it is rendered."""

import secrets


def nonce() -> str:
    """Letters and digits only, so that JSON, `repr` and `trim` all leave it as it is."""
    return f"z{secrets.randbelow(10**18):018}q"
