"""The page's main workflow, in Firefox. It is one test, because Firefox is slow to start."""

import zipfile
from pathlib import Path

import pytest

from tests.editor.firefox import ENTER, FIREFOX, launch_firefox, wait_until
from tests.editor.page_helpers import split_command


@pytest.mark.skipif(not FIREFOX, reason="firefox is not on PATH")
def test_edits_survive_a_reload_and_downloads_match_the_command(
    address, faults, png, cli, tmp_path, tmp_path_factory
):
    def download_file(button, name):
        tab.click_element(button)
        # Firefox creates an empty file, and then renames the complete one over it.
        return wait_until(lambda: Path(name).exists() and Path(name).read_bytes())

    Path("a.png").write_bytes(png)
    faults["preview/"] = ["truncate"]
    with launch_firefox(tmp_path_factory.mktemp("profile"), tmp_path) as tab:
        tab.open_url(address)
        tab.pick_files(Path("a.png"))
        tab.drag_pointer("#strokes", (0.5, 0.25))
        tab.type_text("p")
        tab.drag_pointer("#strokes", (0.1, 0.2), (0.1, 0.8))
        tab.click_element("#add-size")
        tab.type_text(f"100x120{ENTER}")
        tab.drag_pointer(".handle[data-axis=x]", (0.5, 0.5), (0, 0.5))
        command = tab.read_property("#command", "textContent")
        words = split_command(command)[1:]
        assert int(words[words.index("--width") + 1]) < 100
        assert {"120", "--focus", "a-protect.png"} <= set(words)

        tab.open_url(address)
        assert tab.read_property("#command", "textContent") == command
        assert (
            tab.evaluate_json("[...document.images].filter((i) => i.src && !i.naturalWidth)") == []
        )
        assert tab.evaluate_json("document.querySelectorAll('#sizes img[src]').length") == 7
        download_file("#download-protect", "a-protect.png")
        download = download_file("#download", words[-1])
        download_file("#download-all", "cycle-ir.zip")
        assert not tab.errors

    assert cli(*words[:-1], "expected.png")[0] == 0
    with zipfile.ZipFile("cycle-ir.zip") as archive:
        assert len(archive.namelist()) == 6
        assert archive.read(words[-1]) == download == Path("expected.png").read_bytes()
