"""Whom a client acts for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ._responders import to_json


class User:
    """A principal with claims for rules to test, such as groups and roles. You vouch for them."""

    __slots__ = ("_claims", "name")

    def __init__(self, name: str, claims: Mapping[str, Any]) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a user's name must be a string, not {type(name).__name__}")
        self.name, self._claims = name, to_json(claims)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, User) and name_and_claims(self) == name_and_claims(other)

    def __hash__(self) -> int:
        return hash((self.name, self._claims))

    def __repr__(self) -> str:
        return f"<User {self.name}>"


Who = str | User | None
Principal = Who | Callable[[], Who]


def user_of(principal: Principal) -> Who:
    return principal() if callable(principal) else principal


def name_and_claims(who: Who) -> tuple[str | None, str]:
    return (who.name, who._claims) if isinstance(who, User) else (who, "{}")
