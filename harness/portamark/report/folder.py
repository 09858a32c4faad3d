"""Putting a report into a folder that may also hold the user's own files.

Each page and SVG ends in a seal, a hash of its name and content. Other formats have no room for
one, so their seals are in a list, which gets the new ones before the files do and so stays true
when a writer is killed. Only a file whose seal holds is ever replaced or deleted, so a copy or an
edited page is the user's.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from portamark.errors import UsageError
from portamark.files import write_atomically

SEALS, LOCK = "portamark-seals.txt", ".portamark.lock"
_SEAL_START = b"\n<!-- portamark report "
_SELF_SEALED = (".html", ".svg")
_OWN_PATTERNS = ("images.html", "devices/*", "workloads/*", "code/*", "figures/*", "tables/*")


def publish(
    files: Mapping[str, str | bytes], folder: Path, swept: Sequence[str] = _OWN_PATTERNS
) -> None:
    """Write files by relative name, and delete what an earlier report left over in `swept`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            _publish(files, folder, swept)
    except OSError as error:
        raise UsageError(
            f"cannot write the report in {folder} ({error}): choose another folder with --reports"
        ) from error


def _publish(files: Mapping[str, str | bytes], folder: Path, swept: Sequence[str]) -> None:
    listed = folder / SEALS
    old = set(listed.read_bytes().split()) if listed.exists() else set()
    _refuse_foreign(files, folder, old)
    new = {_seal(n, _bytes(c)) for n, c in files.items() if not n.endswith(_SELF_SEALED)}
    write_atomically(listed, b"\n".join(sorted(old | new)))
    for name, content in files.items():
        data = _bytes(content)
        write_atomically(
            folder / name, _sealed(name, data) if name.endswith(_SELF_SEALED) else data
        )
    for path in sorted(path for pattern in swept for path in folder.glob(pattern)):
        name = path.relative_to(folder).as_posix()
        if name not in files and _is_own(folder, name, old):
            path.unlink(missing_ok=True)
    write_atomically(listed, b"\n".join(sorted(new)))


def _refuse_foreign(files: Mapping[str, str | bytes], folder: Path, seals: set[bytes]) -> None:
    for name in files:
        path = folder / name
        if (path.exists() or path.is_symlink()) and not _is_own(folder, name, seals):
            raise UsageError(
                f"{path} is not Portamark's, or was edited, and the report would overwrite it: "
                "move it, or choose another folder with --reports"
            )


def _bytes(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content


def _seal(name: str, content: bytes) -> bytes:
    """Line ends do not count, since git may change them."""
    named = _bytes(name) + b"\0" + content.replace(b"\r", b"")
    return hashlib.sha256(named).hexdigest()[:20].encode()


def _sealed(name: str, content: bytes) -> bytes:
    return content.replace(b"\r", b"") + _SEAL_START + _seal(name, content) + b" -->\n"


def _is_own(folder: Path, name: str, seals: set[bytes]) -> bool:
    path = folder / name
    if path.is_symlink():
        return False
    try:
        content = path.read_bytes().replace(b"\r", b"")
    except OSError:
        return False
    if name.endswith(_SELF_SEALED):
        return content == _sealed(name, content.rpartition(_SEAL_START)[0])
    return _seal(name, content) in seals
