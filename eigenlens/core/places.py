"""Where the cache is. This imports nothing slow."""

import os
from pathlib import Path

import platformdirs

LABEL = "label.txt"
"""In each of the cache's folders, what it holds."""


def cache_folder() -> Path:
    return Path(os.environ.get("EIGENLENS_CACHE") or platformdirs.user_cache_dir("eigenlens"))
