"""The page in Chromium. It is one module, so that the browser starts once."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import cycle_ir
from benchmarks.browser import drag_pointer, wait_until_idle
from cycle_ir.layout.concerns import Concern
from cycle_ir.pipeline import explain
from tests.editor.page_helpers import (
    PHOTO_BUTTONS,
    SIZE_BUTTONS,
    add_files,
    check_sizes,
    compute_difference,
    download_file,
    enter_text,
    list_photo_names,
    pick_files,
    read_image,
    sample_mask,
    split_command,
)
from tests.helpers.serving import encode_image, open_image

UNSAFE_NAME = '-Zoë\'s <img src=x onerror=alert(1)> "$(touch no)".png'
WAIT_FOR_SCROLL_SCRIPT = """async () => {
    for (let stableFrameCount = 0; stableFrameCount < 4; ) {
        const offset = scrollY;
        await new Promise(requestAnimationFrame);
        stableFrameCount = offset === scrollY ? stableFrameCount + 1 : 0;
    }
}"""
STORY, AVATAR = f"{SIZE_BUTTONS} >> nth=2", f"{SIZE_BUTTONS} >> nth=5"


def get_relative_box(page, selector, parent_selector):
    """Return left, top, right and bottom of an element, as fractions of its parent."""
    box, parent = (page.locator(item).bounding_box() for item in (selector, parent_selector))
    left, top = (
        (box["x"] - parent["x"]) / parent["width"],
        (box["y"] - parent["y"]) / parent["height"],
    )
    return left, top, left + box["width"] / parent["width"], top + box["height"] / parent["height"]


def assert_command_matches_download(page, cli):
    """Return the command's arguments, and the download."""
    download = download_file(page, "#download").read_bytes()
    program, *words = split_command(page.text_content("#command"))
    assert program == "cycle-ir"
    Path(words[-1]).unlink()
    assert cli(*words)[0] == 0
    assert Path(words[-1]).read_bytes() == download
    assert compute_difference(read_image(page, "#output"), open_image(download)) < 4
    return " ".join(words), open_image(download)


def test_import_accepts_drop_paste_and_picker_and_skips_invalid_files(page, photo, png):
    expect(page.locator("#source-note")).to_contain_text("SpaceX")
    ratios = page.locator("#sizes img").evaluate_all(
        "(images) => images.map((image) => image.naturalWidth / image.naturalHeight)"
    )
    assert ratios == pytest.approx([1, 4 / 5, 9 / 16, 16 / 9, 3, 1], rel=0.01)
    check_sizes(page)
    page.keyboard.press("p")
    drag_pointer(page, "#strokes", (0.5, 0.5))  # an edited example is replaced too

    tiff = encode_image(photo, "TIFF", save_all=True, append_images=[Image.fromarray(photo)])
    add_files(page, {"scan.tif": tiff})  # which browsers cannot decode
    assert compute_difference(read_image(page, "#source"), Image.fromarray(photo)) < 2
    page.select_option("#format", "jpg")
    expect(page.locator("#output-flag")).to_contain_text("2 pages")
    dispatch_file = """([type, bytes]) => {
        const data = new DataTransfer();
        data.items.add(new File([Uint8Array.from(bytes)], "image.png"));
        const options = { bubbles: true, clipboardData: data, dataTransfer: data };
        const EventClass = type === "drop" ? DragEvent : ClipboardEvent;
        document.body.dispatchEvent(new EventClass(type, options));
    }"""
    for event_type in ("drop", "paste"):
        page.evaluate(dispatch_file, [event_type, list(encode_image(photo[:20, :30]))])
    add_files(page, {"<b>a.jpg": b"text", "b.jpg": b"text", "big.bmp": bytes(10**6), "ok.png": png})
    expect(page.locator(".message")).to_contain_text("<b>a.jpg, b.jpg: not a")
    expect(page.locator(".message")).to_contain_text("big.bmp: the upload exceeds the limit")
    assert list_photo_names(page) == ["scan.tif", "image.png", "image.png", "ok.png"]
    expect(page.locator("#source-note")).to_contain_text("ok.png")


def test_download_matches_the_displayed_command(page, png, cli):
    Path(UNSAFE_NAME).write_bytes(png)
    add_files(page, {UNSAFE_NAME: png})
    expect(page.locator("#source-note")).to_contain_text(UNSAFE_NAME)

    page.click(AVATAR)
    drag_pointer(page, "#strokes", (0.45, 0.25))
    marker = get_relative_box(page, "#focus-marker", "#source")
    assert np.add(marker[:2], marker[2:]) / 2 == pytest.approx([0.45, 0.25], abs=0.01)
    command, _ = assert_command_matches_download(page, cli)
    assert "--zoom head --focus 45%,25%" in command
    expect(page.locator("#output")).to_have_css("border-radius", "50%")
    expect(page.locator("#safe-area")).to_be_hidden()

    page.click("#remove-focus")
    page.click(STORY)
    expect(page.locator("#output")).to_have_css("border-radius", "0px")
    safe_area = get_relative_box(page, "#safe-area div", "#output")
    assert safe_area == pytest.approx([0.06, 0.14, 0.94, 0.75], abs=0.01)
    page.check("#use-safe-area")
    page.check("[name=protectSubject]")
    page.keyboard.press("p")
    drag_pointer(page, "#strokes", (0.05, 0.2), (0.1, 0.8))
    page.keyboard.press("d")
    drag_pointer(page, "#strokes", (0.9, 0.1), (0.9, 0.9))
    page.check("[name=fill][value=colour]")
    page.fill("[name=colour]", "#ff8800")
    page.fill("#strength", "0.8")
    page.select_option("#format", "webp")
    masks = [download_file(page, f"#download-{name}").name for name in ("protect", "discard")]
    command, output = assert_command_matches_download(page, cli)
    assert "#ff8800 --strength 0.8 --protect subject --safe-area 6%,14%,94%,75%" in command
    assert all(mask in command for mask in masks) and "--focus" not in command
    assert (output.format, output.size) == ("WEBP", (90, 160))
    plan = cycle_ir.Plan(**json.loads(download_file(page, "#download-plan").read_text())["plan"])
    assert compute_difference(plan.apply(open_image(png)), output) < 3

    page.click(AVATAR)  # zoom=head contradicts both
    assert page.is_disabled("#strength") and page.is_disabled("[name=protectSubject]")
    assert read_image(page, "#output").width > 100
    page.click(STORY)
    for layout, disabled, expected in [
        ("crop", ["#strength", "[value=blur]"], {"--protect", "--discard", "--safe-area"}),
        ("paper", ["[value=blur]", "[value=head]", "#use-safe-area", "#undo"], {"--strength"}),
    ]:
        page.check(f"[name=layout][value={layout}]")
        assert all(page.is_disabled(selector) for selector in disabled)
        flags = {word for word in page.text_content("#command").split() if word.startswith("--")}
        assert flags == {"--aspect", "--layout", *expected}


def test_download_all_contains_every_photo_in_the_checked_sizes(page, photo, cli, rng):
    png, flipped = encode_image(photo[::2, ::2]), encode_image(photo[::-2, ::2])
    check_sizes(page, 0, 2)
    add_files(page, {"a.png": png})
    page.check("[name=layout][value=paper]")
    long_stem = "x" * 70
    add_files(page, {"a.png": flipped, f"{long_stem}1.png": png, f"{long_stem}2.png": png})
    with zipfile.ZipFile(download_file(page, "#download-all")) as archive:
        stems = ["a", "a-2", f"{long_stem}1", f"{long_stem}2"]
        assert archive.namelist() == [
            f"{s}-{size}.png" for s in stems for size in ("1by1", "9by16")
        ]
        for stem, source, layout in (("a", png, "paper"), ("a-2", flipped, "joint")):
            Path("in.png").write_bytes(source)
            assert cli("in.png", "--aspect=9:16", f"--layout={layout}", "-o", f"{stem}.png")[0] == 0
            assert archive.read(f"{stem}-9by16.png") == Path(f"{stem}.png").read_bytes()

    page.check("[name=layout][value=crop]")
    page.click("#apply-all")
    add_files(page, {"noise.png": encode_image(rng.integers(0, 256, (230, 230, 3), np.uint8))})
    assert "--layout crop" in page.text_content("#command")
    page.click(f"{PHOTO_BUTTONS} >> nth=0")
    assert "--layout crop" in page.text_content("#command")

    # The outputs now exceed the server's limit on a request body.
    downloads = []
    page.on("download", record_download := lambda download: downloads.append(download))
    with page.expect_download(lambda download: "2-of-2" in download.suggested_filename):
        page.click("#download-all")
    page.remove_listener("download", record_download)
    names = [
        name
        for item in downloads
        for name in zipfile.ZipFile(io.BytesIO(item.path().read_bytes())).namelist()
    ]
    assert len(names) == len(set(names)) == 10


def test_brushes_paint_erase_and_undo(page, photo, png):
    add_files(page, {"a.png": png})
    page.hover("#compare")
    page.mouse.down()
    comparison = open_image(page.locator("#centre-crop").screenshot())
    page.mouse.up()
    assert compute_difference(comparison, Image.fromarray(photo[:, 20:180])) < 8
    expect(page.locator("#centre-crop")).to_be_hidden()

    page.click(STORY)
    original, thumbnail = read_image(page, "#output"), read_image(page, "#sizes img >> nth=0")
    top, bottom = (0.97, 0.2), (0.97, 0.8)
    page.click("[data-tool=protect]")
    drag_pointer(page, "#strokes", top, bottom)
    assert compute_difference(read_image(page, "#output"), original) > 1
    assert compute_difference(read_image(page, "#sizes img >> nth=0"), thumbnail) > 0
    page.click("[data-tool=discard]")
    drag_pointer(page, "#strokes", top)
    assert sample_mask(page, "protect", top, bottom) == [False, True]
    page.click("[data-tool=erase]")
    drag_pointer(page, "#strokes", top)
    expect(page.locator("#download-discard")).to_be_hidden()
    page.click("#undo")
    assert sample_mask(page, "discard", top, bottom) == [True, False]
    page.click("#clear")
    assert compute_difference(read_image(page, "#output"), original) == 0
    page.click("#undo")
    page.click("#undo")
    assert sample_mask(page, "protect", top) == [True]
    page.click("#redo")
    assert sample_mask(page, "protect", top) == [False]


def test_size_follows_the_handle_and_valid_text_only(page):
    page.click(STORY)
    frame = page.locator("#output-frame").bounding_box()
    page.hover(".handle[data-axis=x]")
    page.mouse.down()
    page.mouse.move(frame["x"] + 1.25 * frame["width"], frame["y"])
    width, height = read_image(page, "#output").size
    assert width / height == pytest.approx(1.5 * 9 / 16, abs=0.02)
    page.mouse.up()
    expect(page.locator(SIZE_BUTTONS)).to_have_count(7)  # the preset is unchanged

    for text, expected in [("3:2", "--aspect 3:2"), ("120x63", "--width 120 --height 63")]:
        enter_text(page, "#height", text)
        assert expected in page.text_content("#command")
    for text in ("99999", "0", "-5", "12.5", "3:0", "60000 × 60000"):  # noqa: RUF001
        enter_text(page, "#width", text)
        assert text in page.text_content("#size-error")
        assert "--width 120 --height 63" in page.text_content("#command")
    page.keyboard.press("Escape")
    assert (page.input_value("#width"), page.is_visible("#size-error")) == ("120", False)

    page.click("#sizes .remove:visible")
    expect(page.locator(SIZE_BUTTONS)).to_have_count(6)
    page.click(".message .action")
    assert "--width 120 --height 63" in page.text_content("#command")


def test_review_visits_each_flagged_output_until_none_is_left(page, png, photo, monkeypatch):
    compute_plan = cycle_ir.Analysis.plan

    def flag_story_and_banner(analysis, **options):
        plan = compute_plan(analysis, **options)
        if options["aspect"] not in ("9:16", "3:1"):
            return replace(plan, concerns=())
        top = 0.2 if options.get("focus") else 0.1
        return replace(plan, window=(top, 1, 0.25, 0.625), concerns=(Concern.FACES_CUT,))

    monkeypatch.setattr(cycle_ir.Analysis, "plan", flag_story_and_banner)
    check_sizes(page, 0, 2)
    add_files(page, {"a.png": png, "b.png": png})
    flags = [flag.is_visible() for flag in page.locator("#sizes .flag").all()]
    assert flags == [False, False, True, False, True, False]
    assert page.locator("#photos .flag:visible").count() == 2
    assert page.is_hidden("#output-flag")

    page.click("#review")
    crop = get_relative_box(page, "#crop", "#source")
    assert crop == pytest.approx([0.25, 0.1, 0.625, 1], abs=0.01)
    page.click("#show-crop")
    assert page.is_hidden("#crop")
    page.click("#next")
    for name, count in (("b.png", 2), ("a.png", 1)):
        assert page.text_content("#review") == f"Review {count}"
        assert f"{name} --aspect 9:16" in page.text_content("#command")
        assert page.text_content("#output-flag").lower() == Concern.FACES_CUT
        page.click("#accept")
    expect(page.locator("#status")).to_contain_text("0 to review")
    expect(page.locator("#download-all")).to_be_focused()
    assert page.locator("#photos .flag:visible").count() == 0
    page.reload()
    expect(page.locator("#status")).to_contain_text("0 to review")
    drag_pointer(page, "#strokes", (0.5, 0.5))  # a different layout needs another review
    expect(page.locator("#review")).to_have_text("Review 1")


def test_page_works_by_keyboard(page, png, photo, retargeter):
    def tab_to(selector):
        """Return the number of Tab presses."""
        for count in range(1, 40):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return count
        pytest.fail(f"Tab never reaches {selector}")

    def press_keys(*keys):
        for key in keys:
            page.keyboard.press(key)

    check_sizes(page)
    add_files(page, {"a.png": png, "b.png": png, "c.png": png, "invalid.png": b"text"})
    page.focus("#add")
    tab_to(".dismiss")
    press_keys("Enter")
    expect(page.locator("#add")).to_be_focused()
    tab_to(PHOTO_BUTTONS)
    press_keys("End", "ArrowUp", "Delete")
    assert list_photo_names(page) == ["a.png", "c.png"]
    press_keys("Delete")
    page.click(".message .action")
    wait_until_idle(page)
    assert list_photo_names(page) == ["a.png", "b.png", "c.png"]
    expect(page.locator(f"{PHOTO_BUTTONS}:focus")).to_have_count(1)
    press_keys("Home")
    assert tab_to("#show-detections") == 1

    press_keys("Enter")
    image = Image.fromarray(photo)
    expected = explain.render_detections(image, retargeter.analyse(image).maps)
    assert compute_difference(read_image(page, "#source"), expected) < 1
    assert compute_difference(image, expected) > 2
    legend = page.locator("#legend li").all_text_contents()
    assert [name.lower() for name in legend] == list(explain.DETECTION_COLOURS)
    tab_to("#strokes")
    press_keys("d", "Space", "Control+z", "p", *["ArrowLeft"] * 4)
    page.keyboard.down("Shift")
    press_keys(*["ArrowUp"] * 4)
    page.keyboard.up("Shift")
    tab_to("#show-attention")
    press_keys("Space")
    read_alpha = """(canvas) => [...canvas.getContext("2d")
        .getImageData(0, 0, canvas.width, canvas.height).data.filter((_, i) => i % 4 === 3)]"""
    assert page.is_visible("#attention")
    alpha = page.locator("#attention").evaluate(read_alpha)
    assert np.corrcoef(alpha, retargeter.analyse(image).attention.ravel())[0, 1] > 0.99
    tab_to("#undo")
    press_keys("Enter")
    assert page.is_disabled("#undo")
    expect(page.locator("#undo")).to_be_focused()
    press_keys("Tab", "Enter")
    tab_to(".handle")
    press_keys("ArrowRight")
    tab_to("#compare")
    page.keyboard.down("Space")
    assert page.is_visible("#centre-crop")
    page.keyboard.up("Space")
    tab_to("#download")
    with page.expect_download() as download:
        press_keys("Enter")
    assert open_image(download.value.path().read_bytes()).size == (166, 160)
    assert sample_mask(page, "protect", (0.4, 0.5), (0.4, 0.4), (0.5, 0.5)) == [True, True, False]
    assert page.is_hidden("#download-discard")


def test_page_works_by_touch_on_a_narrow_dark_screen(create_tab, address, png, cli):
    phone = {"viewport": {"width": 320, "height": 600}, "has_touch": True, "is_mobile": True}
    with create_tab(**phone, color_scheme="dark") as page:
        page.goto(address)
        add_files(page, {"a.png": png})
        session = page.context.new_cdp_session(page)

        def swipe(selector, dx, dy):
            """Return how far the page scrolled."""
            start = page.locator(selector).evaluate(
                "(element) => (element.scrollIntoView({ block: 'center' }), scrollY)"
            )
            box = page.locator(selector).bounding_box()
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            for event_type, fraction in [
                ("touchStart", 0),
                *(("touchMove", f) for f in (0.1, 0.5, 1)),
            ]:
                points = [{"x": x + fraction * dx, "y": y + fraction * dy}]
                session.send(
                    "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points}
                )
            session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
            page.evaluate(WAIT_FOR_SCROLL_SCRIPT)
            wait_until_idle(page)
            return abs(page.evaluate("scrollY") - start)

        assert np.median(open_image(page.locator("header").screenshot()).convert("L")) < 50
        expect(page.locator("#status")).to_contain_text("1 photo in 5 sizes")
        assert page.is_visible("#status")
        for width in (393, 320):
            page.set_viewport_size({"width": width, "height": 600})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.eval_on_selector("header", "(header) => header.scrollWidth") == width

        command = page.text_content("#command")
        for selector in ("#strokes", ".handle[data-axis=x]", "#strength"):
            assert swipe(selector, -12, -90) > 0
            assert page.text_content("#command") == command
        swipe("#strength", -60, 0)
        assert "--strength" in page.text_content("#command")
        page.tap("[data-tool=protect]")
        assert swipe("#strokes", 0, -50) == 0
        swipe(".handle[data-axis=x]", -40, 0)
        width, height = read_image(page, "#output").size
        assert width < 0.7 * height

        page.tap("#photos .remove")
        expect(page.locator("#welcome")).to_be_visible()
        page.tap(".message .action")
        assert sample_mask(page, "protect", (0.5, 0.3), (0.5, 0.8)) == [True, False]


def test_session_is_restored_until_it_is_cleared(page, address, png):
    check_sizes(page, 1)
    paths = [Path(name) for name in ("a.png", "removed.png", "b.png")]
    for path in paths:
        path.write_bytes(png)
    page.set_input_files("#picker", paths)
    wait_until_idle(page)
    page.click(f"{PHOTO_BUTTONS} >> nth=1")
    page.keyboard.press("Delete")
    drag_pointer(page, "#strokes", (0.5, 0.25))
    page.keyboard.press("p")
    drag_pointer(page, "#strokes", (0.2, 0.5))
    page.check("[name=fill][value=blur]")
    page.select_option("#format", "webp")
    enter_text(page, "#width", "120x63")
    wait_until_idle(page)
    command = page.text_content("#command")

    page.goto(f"{address}/health")
    for path in paths:
        path.unlink()
    page.go_back()
    wait_until_idle(page)
    assert list_photo_names(page) == ["a.png", "b.png"]
    assert page.text_content("#command") == command
    assert page.locator("#sizes input:checked").count() == 2
    assert sample_mask(page, "protect", (0.2, 0.5), (0.8, 0.5)) == [True, False]

    with page.expect_event("load"):
        page.click("#clear-storage")
    wait_until_idle(page)
    assert list_photo_names(page) == ["example.jpg"]
    assert page.locator(SIZE_BUTTONS).count() == 6

    page.evaluate("""() => { IDBObjectStore.prototype.put = () => {
        throw new DOMException("", "QuotaExceededError"); }; }""")
    add_files(page, {"a.png": png})
    expect(page.locator(".message")).to_contain_text("storage is full")


def test_download_all_waits_for_photos_and_resumes_after_a_restart(tab, start_server, faults, png):
    downloads, urls = [], []
    tab.on("download", record_download := lambda download: downloads.append(download))
    tab.on("requestfinished", record_url := lambda request: urls.append(request.url))
    with start_server() as address:
        tab.goto(address)
        wait_until_idle(tab)
        check_sizes(tab, 0, 2)
    pick_files(tab, {"a.png": png, "b.png": png})
    tab.dblclick("#download-all")
    expect(tab.locator(".message")).to_contain_text("The server is not responding")
    assert list_photo_names(tab) == ["example.jpg", "a.png", "b.png"]
    assert tab.locator(".dismiss use").evaluate("(icon) => icon.getBBox().width") > 0

    faults["retarget"] = [None, "hang"]
    with start_server(urlsplit(address).port):
        expect(tab.locator("#status")).to_have_text("Downloading 2 of 4…")
        assert tab.locator(".message").count() == 0
        faults["retarget"][:] = ["truncate", "truncate"]
    expect(tab.locator(".message")).to_contain_text("The server is not responding")
    tab.keyboard.press("Escape")
    assert tab.locator(".message").count() == 0

    with start_server(urlsplit(address).port):
        expect(tab.locator("#stop")).to_be_hidden()
        wait_until_idle(tab)
    tab.remove_listener("download", record_download)
    tab.remove_listener("requestfinished", record_url)
    [download] = downloads
    with zipfile.ZipFile(download.path()) as archive:
        assert archive.namelist() == ["a-1by1.png", "a-9by16.png", "b-1by1.png", "b-9by16.png"]
    assert sum("retarget" in url for url in urls) == 4  # no finished output is requested again


def test_failed_requests_are_retried_reported_or_stopped(tab, address, faults):
    faults.update({"health": [500], "rocket": ["truncate", 500], "preview/": ["truncate", 502]})
    tab.goto(address)
    for title in ("The editor could not start", "The example was not loaded"):
        expect(tab.locator(".message")).to_contain_text(title)
        tab.click(".message .action")
    expect(tab.locator("#output")).to_be_visible()
    width, height = read_image(tab, "#output").size
    assert (width / height, faults["preview/"]) == (pytest.approx(1), [])
    assert tab.locator(".message, #output-flag:visible").count() == 0

    faults["preview/"] = [500]
    tab.check("[name=fill][value=blur]")
    expect(tab.locator(".message")).to_contain_text("A preview failed")
    tab.check("[name=fill][value=auto]")
    expect(tab.locator(".message")).to_have_count(0)

    faults["retarget"] = [500, None, None, "hang"]
    tab.click("#download")
    expect(tab.locator(".message")).to_contain_text("example-1by1.jpg was not downloaded")
    with tab.expect_download():
        tab.click("#download")
    assert tab.locator(".message").count() == 0

    tab.click("#download-all")
    expect(tab.locator("#status")).to_have_text("Downloading 2 of 5…")
    tab.click("#stop")
    expect(tab.locator("#download-all")).to_be_focused()
    with tab.expect_download() as download:
        tab.click("text=Save 1 finished output")
    assert download.value.suggested_filename == "example-1by1.jpg"
