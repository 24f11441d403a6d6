"""The package as users install it, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.test_manual import ROOT, blocks

pytestmark = pytest.mark.slow

FOLDERS = ("eigenlens", "callbacks", "datamodules", "experiments", "lightning_modules", "losses")


def call(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    return source


def install(requirement, folder):
    """The files that it installs. The dependencies are this environment's."""
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", folder, requirement)
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("eigenlens/**/*.*")}


def test_a_wheel_and_a_git_url_install_all_files_and_run_beside_a_users_losses(
    source, tmp_path, data, tiny_clip
):
    expected = {
        str(Path("" if folder == "eigenlens" else "eigenlens") / path.relative_to(source)): path.read_bytes()
        for folder in FOLDERS
        for path in (source / folder).rglob("*.*")
    }
    for command in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m all"):
        call("git", *command.split(), cwd=source)
    call(sys.executable, "-m", "build", source)
    (wheel,) = source.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == set(expected)
    assert install(f"git+file://{source}", tmp_path / "from-git") == expected
    site = tmp_path / "from-wheel"
    assert install(wheel, site) == expected

    shutil.copytree(data / "scenes", "data/scenes")
    Path("losses.py").write_text(blocks("docs/extending.md", "python")[0])
    Path("focal.yaml").write_text(blocks("docs/extending.md", "yaml")[0])
    installed = {"env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in call(sys.executable, "-c", "import eigenlens; print(eigenlens.__file__)", **installed)
    smaller = ["--model.backbone.name", tiny_clip, "--trainer.max_epochs", 1, "--trainer.callbacks", "[]"]
    fit = ["fit", "--config", "experiments/scenes_rankvr.yaml", "--config", "focal.yaml"]
    assert "test/recall@1" in call(site / "bin/lightning", *fit, *smaller, **installed)
    table = ["table", "experiments/tables/scenes.yaml", "--seeds", 0, "--jobs", 1]
    assert "| RankVR+" in call(site / "bin/eigenlens", *table, *smaller, **installed)
