"""The file of logins. It holds salted scrypt hashes, never a password."""

import hashlib
import hmac
import re
import secrets
import unicodedata
from pathlib import Path

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from platevision.core.errors import InputError
from platevision.files.atomic import atomic_path

LOGINS_FILE = "logins.json"
NAME = re.compile(r"\w[\w.@-]{0,39}")
SHORTEST_PASSWORD, LONGEST_PASSWORD = 10, 200


class Login(BaseModel):
    """The schema of one entry in the file: each field's name is a key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    salt: str
    scrypt: str
    may_change: bool

    def accepts(self, password: str) -> bool:
        return hmac.compare_digest(self.scrypt.encode(), _hashed(password, self.salt).encode())


# Stands in for an unknown name, which then takes as long to refuse as a wrong password does.
NOBODY = Login(salt="", scrypt="", may_change=False)
_FILE = TypeAdapter(dict[str, Login])


class Logins:
    """A data folder's logins, by name. Each call reads the file anew, so a command can change it at any time."""

    def __init__(self, data_folder: Path) -> None:
        self._path = data_folder / LOGINS_FILE

    def read(self) -> dict[str, Login]:
        try:
            return _FILE.validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}; set logins as the service's user") from error
        except ValidationError as error:
            raise InputError(f"{self._path}: is damaged; delete it, and set the logins again") from error

    def set(self, name: str, password: str, may_change: bool | None = None) -> Login:
        """Add a login, or change one. Unless `may_change` is given, it keeps its rights, and a new one has them all."""
        if not NAME.fullmatch(name):
            raise InputError(f"{name!r}: a name has up to 40 letters, digits and . _ - @")
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise InputError(f"a password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters")
        logins, salt = self.read(), secrets.token_hex(16)
        if may_change is None:
            may_change = name not in logins or logins[name].may_change
        logins[name] = Login(salt=salt, scrypt=_hashed(password, salt), may_change=may_change)
        self._write(logins)
        return logins[name]

    def remove(self, name: str) -> None:
        logins = self.read()
        if logins.pop(name, None) is None:
            raise InputError(f"{self._path}: has no login named {name!r}")
        self._write(logins)

    def _write(self, logins: dict[str, Login]) -> None:
        write_private(self._path, _FILE.dump_json(logins, indent=1))


def write_private(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, for its owner alone."""
    with atomic_path(path) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(content)


def _hashed(password: str, salt: str) -> str:
    typed = unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")  # keyboards spell accents two ways
    return hashlib.scrypt(typed, salt=salt.encode(), n=2**13, r=8, p=10).hex()  # OWASP's choice for 8 MB
