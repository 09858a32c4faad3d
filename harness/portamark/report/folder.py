"""Putting a report into a folder that may also hold the user's own files.

Each file ends in a seal, a hash of its name and content. Only a file whose seal holds is ever
replaced or deleted, so a copy or an edited page is the user's. Unlike a list of files, seals stay
true when a writer is killed or two write at once.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path

from portamark.errors import UsageError
from portamark.files import write_atomically

_SEAL_START = b"\n<!-- portamark report "
_OWN_PATTERNS = ("devices/*.html", "code/*.html", "figures/*.svg")


def publish(files: Mapping[str, str], folder: Path) -> None:
    """Write HTML and SVG texts by relative name, and delete what an earlier report left over."""
    try:
        _refuse_foreign(files, folder)
        for name, text in files.items():
            write_atomically(folder / name, _sealed(name, text.encode(errors="replace")))
        for pattern in _OWN_PATTERNS:
            for path in sorted(folder.glob(pattern)):
                name = path.relative_to(folder).as_posix()
                if name not in files and _is_own(folder, name):
                    path.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(
            f"cannot write the report in {folder} ({error}): choose another folder with --reports"
        ) from error


def _refuse_foreign(files: Mapping[str, str], folder: Path) -> None:
    for name in files:
        path = folder / name
        if (path.exists() or path.is_symlink()) and not _is_own(folder, name):
            raise UsageError(
                f"{path} is not Portamark's, or was edited, and the report would overwrite it: "
                "move it, or choose another folder with --reports"
            )


def _sealed(name: str, content: bytes) -> bytes:
    content = content.replace(b"\r", b"")
    digest = hashlib.sha256(name.encode(errors="replace") + b"\0" + content).hexdigest()[:20]
    return content + _SEAL_START + digest.encode() + b" -->\n"


def _is_own(folder: Path, name: str) -> bool:
    path = folder / name
    if path.is_symlink():
        return False
    try:
        content = path.read_bytes().replace(b"\r", b"")  # git may have changed the line ends
    except OSError:
        return False
    return content == _sealed(name, content.rpartition(_SEAL_START)[0])
