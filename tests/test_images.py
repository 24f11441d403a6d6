import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from eigenlens.backbones.pixels import PictureReader, Pixels
from eigenlens.core.images import fault, open_image
from eigenlens.core.imaging import find_images
from eigenlens.core.pictures import examine, in_memory
from tests import tiny
from tests.running import results

GREY = np.kron([[0, 255, 128], [255, 64, 255]], np.ones((16, 16))).astype(np.uint8)


def unreadable_images(paths):
    return examine(paths)[1]


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif, quality=100)


SAVERS = {
    "grey.png": lambda path: Image.fromarray(GREY).save(path),
    "palette.gif": lambda path: Image.fromarray(GREY).convert("P").save(path),
    "cmyk.jpg": lambda path: Image.fromarray(GREY).convert("CMYK").save(path, quality=100),
    "deep.png": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "photo.webp": lambda path: Image.fromarray(GREY).save(path, lossless=True),
    "ink.png": lambda path: Image.fromarray(np.dstack([0 * GREY] * 3 + [255 - GREY])).save(path),
    "turned.jpg": turned,
    "float.tiff": lambda path: Image.fromarray(GREY.astype(np.float32) / 255).save(path),
    "phone.HEIC": lambda path: Image.fromarray(GREY).convert("RGB").save(path, quality=-1, chroma=444),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_picture_is_read_as_a_person_sees_it(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert not unreadable_images([str(tmp_path / name)])
    np.testing.assert_allclose(
        np.asarray(open_image(str(tmp_path / name)), int), np.dstack([GREY] * 3), atol=2
    )
    assert find_images(tmp_path) == [str(tmp_path / name)]
    for source in ((tmp_path / name).read_bytes(), Image.open(tmp_path / name)):
        assert open_image(in_memory(source)).tobytes() == open_image(str(tmp_path / name)).tobytes()


def test_padding_crops_nothing_and_targetpad_stops_at_its_ratio():
    wide = Image.new("RGB", (400, 100), "red")
    padded, target = (
        np.asarray(Pixels(40, (0,) * 3, (1,) * 3, fit).shaped(wide)) for fit in ("pad", "targetpad")
    )
    assert padded[[20, 20, 0], [0, -1, 20]].tolist() == [[255, 0, 0], [255, 0, 0], [255, 255, 255]]
    assert (target[:, 20, 0] > 127).sum() == pytest.approx(40 * 100 / 320, abs=1)
    assert target[0, 20].tolist() == [0, 0, 0]


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_picture_that_breaks_after_a_clean_check_is_found(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)).save(path)
    assert not unreadable_images([str(path)])
    path.write_bytes(path.read_bytes()[:1500])
    assert "truncated" in unreadable_images([str(path)])[str(path)]


@pytest.mark.parametrize("side", [10_000, 14_000])
def test_a_decompression_bomb_is_refused_with_the_limit(tmp_path, side):
    Image.new("1", (side, side)).save(tmp_path / "bomb.png")
    assert "89,478,485 pixels" in unreadable_images([str(tmp_path / "bomb.png")]).popitem()[1]


def test_broken_images_are_one_error_or_count_as_misses(run, data, tmp_path):
    root = shutil.copytree(data / "scenes", tmp_path / "scenes")
    (root / "images/00001.png").unlink()  # in 6 training rows
    (root / "images/00025.png").write_bytes(b"")  # each in 3 test queries and 3 answers
    (root / "images/00026.png").write_text("<html>404</html>")
    message = run.fails(*run.arguments("triplets", "--data.root", root))
    for part in ("3 of 40", "00001.png (train row", "missing", "empty", "not an image", "skip_unreadable"):
        assert part in message

    flags = ["--data.root", root, "--data.skip_unreadable", "true", "--trainer.default_root_dir", "run"]
    assert "Skipped: 3 unreadable pictures, with 6 training rows" in run(*run.arguments("triplets", *flags))
    result = results("run")
    assert (result["protocol"]["skipped_images"], result["protocol"]["skipped_train_rows"]) == (3, 6)
    assert result["protocol"]["test"]["queries"] == 48
    assert result["metrics"]["test/recall@50"] == pytest.approx(100 * 36 / 48)


def test_floats_of_an_unknown_range_a_url_and_a_nul_are_named():
    Image.fromarray(GREY.astype(np.float32)).save("raw.tiff")
    found = unreadable_images(["raw.tiff", "https://example.com/a.jpg", "a\0.png"])
    assert ["not from 0 to 1" in found["raw.tiff"], "null" in found["a\0.png"]] == [True, True]
    assert "URL" in found["https://example.com/a.jpg"]


@pytest.mark.parametrize("fit", ["crop", "pad", "targetpad", "squash"])
@pytest.mark.parametrize("size", [(1, 60_000), (20_000, 300)])
def test_a_strip_is_read_in_little_memory(monkeypatch, fit, size):
    Image.new("RGB", size, "red").save("strip.png")
    sizes, new = [], Image.Image._new
    monkeypatch.setattr(Image.Image, "_new", lambda self, made: sizes.append(made.size) or new(self, made))
    assert PictureReader(Pixels(224, fit=fit)).preprocess(["strip.png"]).values.shape == (1, 3, 224, 224)
    assert max(width * height for width, height in sizes) < 7e6


def test_a_large_jpeg_is_decoded_smaller_and_travels_as_bytes():
    tiny.picture(Path("small.png"))
    Image.open("small.png").resize((1600, 1200)).save("large.jpg", quality=95)
    assert Pixels(64).open("large.jpg").size == (200, 150)
    assert Pixels(64, decode="full").open("large.jpg").size == (1600, 1200)
    reduced, full = (
        PictureReader(Pixels(64, decode=x)).preprocess(["large.jpg"]) for x in ("reduced", "full")
    )
    assert reduced.values.numpy().dtype == np.uint8
    assert 0 < (reduced.values.float() - full.values).abs().mean() < 2


def test_links_and_pipes_under_a_folder_give_each_picture_once(tmp_path):
    for name in ("photos/a.png", "photos/z/b.png", "elsewhere/c.png", "outside.png"):
        tiny.picture(Path(name))
    for link, target in (("z/loop", "photos"), ("also", "photos/z"), ("more", "elsewhere"), ("up", "")):
        Path("photos", link).symlink_to(tmp_path / target)
    os.mkfifo("photos/pipe.png")
    assert find_images(Path("photos")) == ["photos/a.png", "photos/more/c.png", "photos/z/b.png"]
    assert unreadable_images(["photos/pipe.png"]) == {"photos/pipe.png": "not a file"}


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_the_quick_check_of_a_jpeg_agrees_with_decoding_it(options):
    rng, outcomes = np.random.default_rng(0), []
    Image.fromarray(rng.integers(256, size=(48, 64, 3), dtype=np.uint8)).save("whole.jpg", **options)
    for _ in range(400):
        content = bytearray(Path("whole.jpg").read_bytes())
        content[rng.integers(len(content))] = rng.choice([255, rng.integers(256)])
        Path("harmed.jpg").write_bytes(
            content[: rng.integers(len(content))] if rng.random() < 0.1 else content
        )
        try:
            is_sound = bool(open_image("harmed.jpg"))
        except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
            is_sound = False
        outcomes.append((is_sound, fault("harmed.jpg") is None))
    assert set(outcomes) == {(True, True), (False, False)}
