"""Where toolsift keeps what it can rebuild."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("TOOLSIFT_CACHE_DIR") or platformdirs.user_cache_path("toolsift")).expanduser()


def mark_used(entry: Path) -> None:
    with suppress(OSError):  # the cache may be read-only
        os.utime(entry)


def make_room_for(entry: Path, max_bytes: int) -> None:
    """Delete the files and folders beside `entry` that were used least lately, until all fit in `max_bytes`."""
    with suppress(OSError):  # another process may be deleting too
        total = _size(entry)
        for other in sorted(set(entry.parent.iterdir()) - {entry}, key=os.path.getmtime, reverse=True):
            total += _size(other)
            if total > max_bytes:
                (shutil.rmtree if other.is_dir() else os.unlink)(other)


def _size(entry: Path) -> int:
    return sum(map(_size, entry.iterdir())) if entry.is_dir() else entry.stat().st_size


def digest(content: str | bytes) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:32]
