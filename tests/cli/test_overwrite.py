"""No existing file is replaced without --overwrite."""

import errno
import json
from pathlib import Path

import pytest

from cycle_ir.runtime.storage import OutputExistsError, open_atomic_path, write_atomically
from tests.helpers.files import read_image, read_tree
from tests.helpers.readers import run_program


@pytest.mark.parametrize(
    ("arguments", "existing", "written"),
    [
        ("in --width 50 -o in/edited/", "in/edited/a.jpg", ["in/edited/b.jpg"]),
        ("--width 50 -o old.jpg in/a.jpg", "old.jpg", []),
        ("in/a.jpg --size 20x20 --size 9x9 -o in/", "in/a-20x20.jpg", ["in/a-9x9.jpg"]),
        ("in/a.jpg --width 50 --explain -o c.png", "c-explain.jpg", ["c.png"]),
    ],
)
def test_existing_file_is_replaced_only_with_overwrite(
    cli, save_photo, arguments, existing, written
):
    save_photo("in/a.jpg", "in/b.jpg", existing)
    before = read_tree()
    status, (line,) = cli(*arguments.split())
    assert status == 1
    assert all(word in line for word in (existing, "--overwrite", "--skip-existing")), line
    after = read_tree()
    assert (before.items() <= after.items(), list(after.keys() - before.keys())) == (True, written)
    for name in written:
        Path(name).unlink()
    assert cli(*arguments.split(), "--skip-existing") == (0, [])
    assert read_tree() == after
    assert cli(*arguments.split(), "--overwrite") == (0, [])
    assert read_tree()[existing] != before[existing]


def test_identical_output_counts_as_done(cli, save_photo):
    save_photo("a.jpg")
    arguments = ["a.jpg", "--width", 50, "--explain", "--report", "r.jsonl", "-o", "b.jpg"]
    assert cli(*arguments) == (0, [])
    files, inode = read_tree(), Path("b.jpg").stat().st_ino
    assert cli(*arguments) == (0, [])
    assert (read_tree(), Path("b.jpg").stat().st_ino) == (files, inode)


@pytest.mark.parametrize("name", ["link.jpg", "dangling.jpg", "read-only.jpg"])
def test_symlinks_and_read_only_files_are_kept(cli, save_photo, name):
    save_photo("a.jpg", "read-only.jpg")
    Path("read-only.jpg").chmod(0o444)
    Path("link.jpg").symlink_to("read-only.jpg")
    Path("dangling.jpg").symlink_to("absent.jpg")
    before = read_tree()
    status, (line,) = cli("a.jpg", "--width", 50, "-o", name)
    assert (status, f"{name} already exists" in line, read_tree()) == (1, True, before)


@pytest.mark.parametrize("contents", [b"II*\0raw", b'{"input": "mine"}\n', b'{"input": oops'])
@pytest.mark.parametrize("flags", [[], ["--skip-existing"]])
def test_report_replaces_no_other_file(cli, save_photo, contents, flags):
    save_photo("a.jpg")
    Path("IMG.CR2").write_bytes(contents)
    arguments = ["a.jpg", "--width", 50, "--report", "IMG.CR2", "-o", "b.jpg"]
    status, (line,) = cli(*arguments, *flags)
    assert (status, "IMG.CR2" in line, "--overwrite" in line) == (1, True, True)
    assert (Path("IMG.CR2").read_bytes(), read_image("b.jpg").width) == (contents, 50)
    assert cli(*arguments, "--overwrite") == (0, [])
    assert json.loads(Path("IMG.CR2").read_text())["output"] == "b.jpg"


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_file_that_appears_during_a_write_is_kept(tmp_path, monkeypatch, has_hard_links):
    def refuse_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    path = tmp_path / "a.jpg"
    with (
        pytest.raises(OutputExistsError),
        open_atomic_path(path, overwrite=False) as temporary_path,
    ):
        temporary_path.write_bytes(b"slow")
        write_atomically(path, b"fast", overwrite=False)
    assert read_tree(tmp_path) == {"a.jpg": b"fast"}


def test_existing_clip_is_kept_and_the_other_sizes_are_written(cli):
    Path("in").mkdir()
    run_program("ffmpeg", "-f", "lavfi", "-i", "testsrc=size=64x48", "-frames:v", 2, "in/a.mp4")
    Path("a-w20.mp4").write_text("an original")
    status, (line,) = cli("in", "--width", 20, "--width", 40, "-o", ".")
    assert (status, "a-w20.mp4 already exists" in line) == (1, True)
    assert Path("a-w20.mp4").read_text() == "an original"
    entries = ["-show_entries", "stream=width", "-of", "csv=p=0"]
    assert run_program("ffprobe", *entries, "a-w40.mp4").strip(",\n") == "40"
