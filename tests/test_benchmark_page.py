from benchmarks.page import update

BEFORE, AFTER = "# Title\n\n<!-- measured -->\n", "<!-- end -->\n\n| A | table |\n|---|---|\n| by | hand |\n"


def test_a_case_replaces_its_own_rows_and_each_row_stays_under_its_machine(tmp_path):
    (page := tmp_path / "page.md").write_text(BEFORE + AFTER)
    update(page, "old", "first", [{"Work": "renamed since"}])
    update(page, "old", "second", [{"Work": "kept"}])
    update(page, "gone", "third", [{"Work": "moved"}])
    update(page, "new", "first", [{"Work": "one"}])
    update(page, "new", "third", [{"Work": "three"}])
    head = "\n\n| Work | Case |\n|---|---|\n"
    old, new = "| kept | `second` |\n", "| one | `first` |\n| three | `third` |\n"
    assert page.read_text() == f"{BEFORE}## On old{head}{old}\n## On new{head}{new}{AFTER}"
