"""Which server a client calls, and as whom. The rules are those of the command line."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

import httpx2

from .errors import ConfigurationError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DEFAULT_URL = "http://127.0.0.1:8080"
ADVICE = "run `anser login`, or set ANSER_API_KEY"


@dataclass(frozen=True)
class Settings:
    url: str
    api_key: str = field(repr=False)
    tenant: str | None = None

    def __post_init__(self) -> None:
        # httpx would quote the header in its error.
        for name, value in [("key", self.api_key), ("tenant", self.tenant or "")]:
            if not (value.isascii() and value.isprintable()):
                raise ConfigurationError(f"the {name} has characters that no {name} has")

    @property
    def is_local(self) -> bool:
        return httpx2.URL(self.url).host in ("localhost", "127.0.0.1", "::1")


def resolve(url: str | None, api_key: str | None, tenant: str | None) -> Settings:
    """Arguments rank above the environment, and that above the profile."""
    if api_key is not None and not api_key.strip():
        # Falling back would act as someone else.
        raise ConfigurationError("the key is empty")
    url, api_key = _given(url, "ANSER_URL"), _given(api_key, "ANSER_API_KEY")
    tenant = _given(tenant, "ANSER_TENANT")
    saved = None if url and api_key else _load_profile()
    url = _address(url or (saved.url if saved else DEFAULT_URL))
    if api_key:
        return Settings(url, api_key, tenant)
    if not saved:
        raise ConfigurationError(f"there is no key: {ADVICE}")
    if url != _address(saved.url):
        raise ConfigurationError(f"the saved key is for {saved.url}, not {url}: {ADVICE}")
    return Settings(url, saved.api_key, tenant or saved.tenant)


def _given(argument: str | None, variable: str) -> str | None:
    return (argument or os.environ.get(variable, "")).strip() or None


def _address(text: str) -> str:
    wrong = ConfigurationError(f"'{text}' is not a server's address, such as {DEFAULT_URL}")
    try:
        url = httpx2.URL(text if "://" in text else f"http://{text}")
    except httpx2.InvalidURL:
        raise wrong from None
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise wrong
    return str(url).rstrip("/")


def _load_profile() -> Settings | None:
    try:
        file = _config_folder() / "anser/profile.toml"
    except RuntimeError:
        return None  # There is no home folder.
    if not os.path.exists(file):
        return None
    try:
        profile = tomllib.loads(file.read_text("utf-8"))
    except OSError as error:
        raise ConfigurationError(f"cannot read {file}: {error.strerror}") from None
    except ValueError:
        profile = {}  # The parser's error would quote the key.
    match {"tenant": None} | profile:
        case {"url": str(url), "api_key": str(api_key), "tenant": str() | None as tenant} if api_key.strip():
            return Settings(url, api_key.strip(), tenant)
    raise ConfigurationError(f"{file} is damaged: run `anser login` again")


def _config_folder() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home() / "AppData/Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    given = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    return given if given.is_absolute() else Path.home() / ".config"
