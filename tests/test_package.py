import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ("eigenlens", "callbacks", "datamodules", "experiments", "lightning_modules", "losses")


@pytest.mark.slow
def test_the_wheel_has_every_file_under_one_top_level_name(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        str(Path("" if folder == "eigenlens" else "eigenlens") / path.relative_to(source))
        for folder in FOLDERS
        for path in (source / folder).rglob("*.*")
    }
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    subprocess.run([sys.executable, "-m", "build", source], check=True, capture_output=True)
    (wheel,) = source.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
