"""Where toolsift keeps what it can rebuild."""

import hashlib
import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("TOOLSIFT_CACHE_DIR") or platformdirs.user_cache_path("toolsift")).expanduser()


def digest(content: str | bytes) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:32]
