"""Conversion between file paths and the URLs with which annotation files link to recordings."""

import re
from pathlib import PurePath
from urllib.parse import quote, unquote

# Non-ASCII letters are valid in the EAF schema's anyURI type, and ELAN writes them unescaped.
_RESERVED_CHARACTER = re.compile('[\x00-\x20"#%<>?\\[\\\\\\]^`{|}\x7f\ud800-\udfff\ufffe\uffff]')


def escape_url_path(path: str, safe: str = "") -> str:
    return _RESERVED_CHARACTER.sub(lambda match: quote(match[0], safe, errors="surrogateescape"), path)


def make_file_url(path: PurePath) -> str:
    posix_path = path.as_posix()
    is_network_share = posix_path.startswith("//")
    return escape_url_path(f"file:{posix_path}" if is_network_share else f"file:///{posix_path.lstrip('/')}")


def parse_file_url(location: str) -> list[str]:
    """Return the paths that a URL or path can denote, with forward slashes.

    ELAN does not percent-encode, but other programs do, so both interpretations are returned.
    """
    path = location.strip().replace("\\", "/")
    if path.lower().startswith("file:"):
        path = re.sub(r"^//localhost(?=/)", "", path[len("file:") :], flags=re.IGNORECASE)
        path = re.sub(r"^/*([A-Za-z])[:|](?=/)", r"\1:", path)
        path = re.sub(r"^/{4,}", "//", re.sub(r"^///(?!/)", "/", path))
        path = re.sub(r"^/+(?=\.\.?/)", "", path)
    return list(dict.fromkeys([unquote(path, errors="surrogateescape"), path]))
