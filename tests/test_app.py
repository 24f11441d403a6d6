"""The app's API and its guard, without a browser."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from fastapi.testclient import TestClient

import eigenlens
from eigenlens.app import create_app, guard
from eigenlens.sheets.review import Review
from tests.shops import colour_shop

TOKEN = "a long & secret token"


def client(*folders, **options):
    return TestClient(create_app(*folders, **options), "http://127.0.0.1:8000")


@pytest.fixture
def index(tiny_clip):
    colour_shop(30).assign(note="<script>alert(1)</script>").to_csv("shop/shop.csv", index=False)
    return eigenlens.Index.build(tiny_clip, "shop/shop.csv", "index")


def test_the_api_gives_what_the_command_prints(run, index):
    app, photo = client("index"), index.paths[3]
    printed = json.loads(run("search", "index", "--text", "red", "--top", 3, "--where", "title~e", "--json"))
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: app.get("/api/search?text=red&top=3&where=title~e").json(), range(16))
        assert list(answers) == [printed] * 16
    printed = json.loads(run("search", "index", "--image", photo, "--json"))
    assert app.get("/api/search", params={"like": photo}).json() == printed
    assert app.post("/api/search", files={"image": ("x", Path(photo).read_bytes())}).json() == printed


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("", "nothing"),
        ("?text=a&top=0", "top"),
        ("?text=a&index=1", "below 1"),
        ("?text=a&image=x.png", "image"),
        ("?text=a&where=x", "Cannot filter"),
        ("?like=private.png", "indexed picture"),
    ],
)
def test_a_bad_query_gets_its_cause(index, address, cause):
    shutil.copy(index.paths[0], "private.png")
    answer = client("index").get(f"/api/search{address}")
    assert answer.status_code == 400
    assert cause in answer.json()["error"]


def test_only_listed_pictures_are_served_and_texts_stay_text(index):
    app = client("index")
    assert app.get("/pictures/0/29").content[:2] == b"\xff\xd8"
    for address in ("/pictures/0/30", "/pictures/0/-1", "/pictures/1/0", "/static/%2e%2e/guard.py", "/docs"):
        assert app.get(address).status_code == 404
    for answer in (app.get("/"), app.post("/results", data={"text": "red"})):
        assert "&lt;script&gt;alert" in answer.text
        assert "<script>" not in answer.text
        assert "http" not in answer.text
    Path(index.paths[0]).unlink()
    assert app.get("/pictures/0/0").status_code == 404


def test_other_sites_and_large_uploads_are_refused(index, monkeypatch):
    app, address = client("index"), "/api/search?text=red"
    for host, status in (
        ("localhost:8000", 200),
        ("[::1]:8000", 200),
        ("evil.test:8000", 403),
        ("192.0.2.1", 403),
    ):
        assert app.get(address, headers={"host": host}).status_code == status
    for origin, status in (("http://127.0.0.1:8000", 200), ("http://127.0.0.1:9", 403), ("null", 403)):
        assert app.post("/results", data={"text": "red"}, headers={"origin": origin}).status_code == status
    monkeypatch.setattr(guard, "MOST_BYTES", 1000)
    assert app.post("/api/search", files={"image": ("x", bytes(1001))}).status_code == 413
    assert app.post("/api/search", content=iter([b"text=red"])).status_code == 411
    assert "not an image" in app.post("/api/search", files={"image": ("x", b"junk")}).json()["error"]


def test_a_token_is_needed_beyond_this_machine(run, index):
    assert "EIGENLENS_TOKEN" in run.fails("serve", "index", "--host", "0.0.0.0")
    assert "12 characters" in run.fails("serve", "index", "--host", "0.0.0.0", "--token", "1")
    app = client("index", token=TOKEN, names=["shop.test"])
    for address in ("/", "/api/search?text=red", "/pictures/0/0", "/?token=wröng"):
        assert app.get(address).status_code == 401
    known = {"authorization": f"Bearer {TOKEN}"}
    for host, status in (("shop.test", 200), ("192.0.2.1:8000", 200), ("evil.test", 403)):
        assert app.get("/", headers=known | {"host": host}).status_code == status
    assert app.get("/", params={"token": TOKEN}).url == "http://127.0.0.1:8000/"
    assert app.get("/pictures/0/0").status_code == 200  # by its cookie


def test_a_missing_extra_is_named(run, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("eigenlens.app")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install '.[app]'" in run.fails("serve", "index")


def form(app, address="/"):
    page = BeautifulSoup(app.get(address).text, "html.parser")
    return {field["name"]: field["value"] for field in page.form("input")}, page


def test_decisions_survive_a_restart_and_a_stale_tab_overwrites_none(tiny_clip):
    colour_shop(300, wrong=45)
    found = eigenlens.audit("shop/shop.csv", backbone=tiny_clip, out="found")
    stale, page = form(app := client("found"))
    assert int(page.find(id="remaining").text) == round(300 * found.wrong_share)
    assert app.get(page.img["src"]).status_code == 200
    app.post("/decide", data=stale | {"choice": "drop"})
    assert "decided elsewhere" in app.post("/decide", data=stale | {"choice": "keep"}).text
    second, page = form(app := client("found"))
    assert (second["key"], page.find(id="done").text) == (found.rows.key[1], "1")
    assert int(page.find(id="remaining").text) == round(found.rows.probability[1:].sum())
    for bad in ({"choice": "edit", "text": " "}, {"choice": "9"}, {"choice": "fix"}):
        assert app.post("/decide", data=second | bad).status_code == 400
    assert Review(Path("found/review.csv")).decisions == {stale["key"]: [("drop", "", "")]}
