"""Both pages in Chromium, against the real command. `CHROMIUM` can name the browser's program."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import eigenlens
from eigenlens.sheets.review import Review
from tests.running import results
from tests.shops import colour_shop

pytestmark = pytest.mark.slow
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DROP = """async (bytes) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], "photo.png"));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "eigenlens", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127.0.0.1:\d+", server.stdout.readline())[0]
        finally:
            server.kill()


@pytest.fixture
def page():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "These tests need Chromium."
    with sync_playwright() as playwright:
        page, problems = (
            playwright.chromium.launch(executable_path=program, args=QUIET).new_context().new_page(),
            [],
        )
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on(
            "request", lambda x: x.url.startswith(("http://127.0.0.1:", "blob:")) or problems.append(x.url)
        )
        yield page
    assert not problems


def shows(page, index, side=0, **query):
    names = [Path(hit.path).name for hit in index.search(**query, top=24)]
    shown = page.locator("#results section").nth(side).locator(".path")
    expect(shown).to_have_text([re.compile(rf" {re.escape(name)}$") for name in names])


def ask(page, text):
    page.get_by_label("Text").fill(text)
    page.keyboard.press("Enter")


def test_text_photo_click_filter_and_bad_upload_on_two_indexes(page, run, tiny_clip):
    colour_shop(40).assign(note="<img src=x onerror=alert(1)>").to_csv("shop/shop.csv", index=False)
    trained = run.experiment("pairs", "--model.recipe.lr", 0.01)
    first, second = (
        eigenlens.Index.build(x, "shop/shop.csv", out) for x, out in ((tiny_clip, "a"), (trained, "b"))
    )
    with serving("a", "b") as address:
        page.goto(address)
        ask(page, "red")
        shows(page, first, text="red")
        shows(page, second, 1, text="red")
        expect(page.locator("#results dd").get_by_text("<img src=x onerror=alert(1)>")).to_have_count(48)
        expect(page.locator("#results img").first).to_have_js_property("naturalWidth", 32)
        page.locator("#results button").first.click()
        shows(page, first, image=first.search(text="red")[0].path)
        page.evaluate(DROP, list(Path(first.paths[7]).read_bytes()))
        shows(page, first, image=first.paths[7])
        page.get_by_label("colour").select_option("colour=blue")
        shows(page, first, image=first.paths[7], where={"colour": "blue"})
        page.get_by_label("Other filter").fill("title~teal")
        page.keyboard.press("Enter")
        expect(page.get_by_text("No picture matches.")).to_have_count(2)
        page.locator("#photo input").set_input_files("shop/shop.csv")
        expect(page.get_by_role("alert").first).to_contain_text("not an image")
        page.locator("#photo input").set_input_files(
            {"name": "x.png", "mimeType": "image/png", "buffer": bytes(33 * 2**20)}
        )
        expect(page.get_by_role("alert").first).to_contain_text("32 MB")
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(address)
        ask(page, "red")
        shows(page, first, text="red")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_photo_with_a_text(page, run, data):
    index = eigenlens.Index.build(run.experiment("scenes_rankvr"), data / "scenes/images", "index")
    with serving("index") as address:
        page.goto(address)
        ask(page, "make it red")
        expect(page.get_by_role("alert")).to_contain_text("image and text")
        page.locator("#photo input").set_input_files(index.paths[0])
        shows(page, index, image=index.paths[0], text="make it red")


def test_a_drawn_sketch_with_and_without_a_text(page, run, data):
    index = eigenlens.Index.build(run.experiment("scenes_taskformer"), data / "scenes/images", "index")
    with serving("index") as address:
        page.goto(address)
        canvas = page.locator("canvas")
        canvas.drag_to(canvas, source_position={"x": 20, "y": 30}, target_position={"x": 150, "y": 120})
        drawn = bytes(
            page.evaluate("""async () => [...new Uint8Array(await (await new Promise(
            (done) => document.querySelector("canvas").toBlob(done))).arrayBuffer())]""")
        )
        assert index.search(sketch=drawn, text="red") != index.search(text="red")
        shows(page, index, sketch=drawn)
        ask(page, "red")
        shows(page, index, sketch=drawn, text="red")
        page.get_by_text("Clear the sketch").click()
        shows(page, index, text="red")


def test_a_review_by_keyboard_and_then_a_retrain(page, run, tiny_clip):
    colour_shop(300, wrong=45)
    rows = eigenlens.audit("shop/shop.csv", backbone=tiny_clip, out="found").rows

    def press(key, done, tab=page):
        tab.keyboard.press(key)
        expect(tab.locator("#done")).to_have_text(str(done))
        tab.wait_for_load_state()

    with serving("found") as address:
        page.goto(address)
        (other := page.context.new_page()).goto(address)
        press("d", 1)
        press("k", 1, other)
        expect(other.get_by_role("alert")).to_contain_text("decided elsewhere")
        press("k", 2)
        press("1", 3)
        page.keyboard.press("e")
        page.keyboard.type("<b>dark</b> kaki")
        press("Enter", 4)
        press("d", 5)
    with serving("found") as address:  # after a kill
        page.goto(address)
        press("u", 4)
        expect(page.locator("#row")).to_have_text(f"{rows.split[4]} row {rows.row[4]}")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#made")).to_contain_text("<b>dark</b> kaki")
    made = [
        ("drop", "", ""),
        ("keep", "", ""),
        ("fix", "text", rows.suggestion[2]),
        ("fix", "text", "<b>dark</b> kaki"),
    ]
    assert Review(Path("found/review.csv")).decisions == {
        key: [x] for key, x in zip(rows.key, made, strict=False)
    }
    flags = ["--backbone", tiny_clip, "--trainer.max_epochs", 1, "--trainer.default_root_dir", "again"]
    assert "1 rows dropped, 2 fixed and 1 kept" in run(
        "fit", "shop/shop.csv", "--data.review", "found/review.csv", *flags
    )
    protocol = results("again")["protocol"]
    assert protocol["train_rows"] + protocol["val"]["rows"] + protocol["test"]["rows"] == 299
