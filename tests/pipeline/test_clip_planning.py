import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from cycle_ir.errors import InputError
from cycle_ir.pipeline import shot_sampling, tracking
from tests.helpers.scenes import is_intact, measure_box

EXAMPLES = Path(__file__).parents[2] / "examples"
with Image.open(EXAMPLES / "astronaut.jpg") as image:
    PERSON = np.asarray(image.resize((120, 120)))[:, 15:90]
with Image.open(EXAMPLES / "rocket.jpg") as image:
    BACKGROUND = np.asarray(image.crop((420, 0, 640, 120)).resize((320, 180)))
CAPTION = "A caption that is far too long"


def make_frame(*positions, brightness=0):
    pixels = BACKGROUND // 2 + np.uint8(brightness)
    for left in positions:
        pixels[60:, left : left + 75] = PERSON
    return pixels


def draw_text(pixels, text, xy=(160, 165), size=16):
    """Return `pixels` with `text` centred at `xy`, and the text's box."""
    draw, font = ImageDraw.Draw(image := Image.fromarray(pixels)), ImageFont.load_default(size)
    draw.text(xy, text, "white", font, "mm", stroke_width=0.4)
    return np.asarray(image), draw.textbbox(xy, text, font, "mm")


def get_face_box(left):
    return left + 27, 78, left + 49, 102


def get_window_starts(plans):
    return np.array([plan.window[2] for plan in plans]) * 320


def test_window_is_static_when_the_subject_jitters(retargeter):
    plans = retargeter.plan_clip((make_frame(200 + n % 3) for n in range(20)), aspect="9:16")
    assert (len(plans), np.ptp(get_window_starts(plans))) == (20, 0)
    assert is_intact(plans[0], get_face_box(200))


def test_window_pans_smoothly_over_a_fixed_warp(retargeter):
    positions = range(20, 220, 4)
    plans = retargeter.plan_clip(map(make_frame, positions), aspect="9:16")
    assert all(
        is_intact(plan, get_face_box(left)) for plan, left in zip(plans, positions, strict=True)
    )
    assert np.abs(np.diff(get_window_starts(plans), 2)).max() < 1.5
    assert len({(plan.margins, plan.rows.tobytes(), plan.columns.tobytes()) for plan in plans}) == 1


def test_window_jumps_at_a_cut(retargeter):
    plans = retargeter.plan_clip(
        [make_frame(10)] * 7 + [make_frame(230, brightness=100)] * 6, aspect="9:16"
    )
    assert np.flatnonzero(np.diff(get_window_starts(plans))).tolist() == [6]
    assert is_intact(plans[6], get_face_box(10))
    assert is_intact(plans[7], get_face_box(230))


def test_joint_layout_keeps_two_people_where_a_crop_keeps_one(retargeter):
    frames = [make_frame(50, 190), make_frame(51, 190)]
    for layout, expected in (("joint", 2), ("crop", 1)):
        plan = retargeter.plan_clip(frames, aspect="9:16", layout=layout)[1]
        assert sum(is_intact(plan, get_face_box(left)) for left in (50, 190)) == expected


def test_window_contains_a_briefly_visible_face(retargeter):
    frames = [make_frame(240) if 1 <= index <= 13 else make_frame() for index in range(60)]
    plans = retargeter.plan_clip(frames, aspect="9:16")
    assert all(is_intact(plan, get_face_box(240)) for plan in plans[1:14])


@pytest.mark.parametrize("options", [{"protect": (0, 0, 320, 40)}, {"keep": 1}])
def test_protect_and_keep_apply_to_every_frame(retargeter, options):
    plans = retargeter.plan_clip(map(make_frame, range(100, 130, 5)), aspect="1:1", **options)
    assert all(measure_box(plan, (0, 0, 320, 40))[0] == 1 for plan in plans)


def test_planner_buffers_no_frames(retargeter):
    references = []

    def iter_frames():
        for _ in range(30):
            references.append(weakref.ref(pixels := make_frame(100)))
            assert sum(reference() is not None for reference in references) < 5
            yield pixels, None

    assert len(list(retargeter.plan_clip_pixels(iter_frames(), (180, 320), aspect="1:1"))) == 30


def test_crowd_is_cropped_unless_protected(retargeter, monkeypatch):
    monkeypatch.setattr(tracking, "_MAX_GROUP_SIZE", 4)
    row = np.pad(np.tile(PERSON, (1, 7, 1)), ((90, 90), (0, 0), (0, 0)), "edge")
    crowd = [row, np.roll(row, 2, axis=0)]
    assert retargeter.plan(crowd[0], aspect="9:16").margin > 0.3
    assert retargeter.plan_clip(crowd, aspect="9:16")[0].margin == 0
    protected = retargeter.plan_clip(crowd, aspect="9:16", protect=(0, 100, 525, 140))[0]
    assert is_intact(protected, (0, 100, 525, 140))


def test_clip_of_a_still_gets_the_plan_of_the_still(retargeter):
    pixels, _ = draw_text(make_frame(200), CAPTION)
    expected, plans = (
        retargeter.plan(pixels, aspect="9:16"),
        retargeter.plan_clip([pixels] * 9, aspect="9:16"),
    )
    assert {(plan.window, plan.margins) for plan in plans} == {(expected.window, expected.margins)}


def test_fade_from_black_and_a_watermark_do_not_change_the_view(retargeter):
    frames = [make_frame(230 + n % 2) for n in range(24)]
    expected = retargeter.plan_clip(frames, aspect="9:16")[0]
    gains = np.interp(range(24), (6, 14), (0, 1))
    faded = (np.uint8(gain * frame) for gain, frame in zip(gains, frames, strict=True))
    marked = (draw_text(frame, "EXAMPLE", (42, 12), 14)[0] for frame in faded)
    plans = retargeter.plan_clip(marked, aspect="9:16")
    assert {(plan.crop, plan.margin) for plan in plans} == {(plans[0].crop, 0)}
    assert plans[0].crop == pytest.approx(expected.crop, abs=5)


@pytest.fixture(scope="module")
def captioned():
    """Frames of a speaker with two captions, and the box of the wider one."""
    frames = [draw_text(make_frame(20), CAPTION if n >= 7 else "Short one") for n in range(14)]
    return [pixels for pixels, _ in frames], frames[-1][1]


@pytest.mark.parametrize("safe_area", [None, (10, 20, 170, 260)])
def test_captions_are_scaled_whole_under_a_static_view(retargeter, captioned, safe_area):
    frames, box = captioned
    plans = retargeter.plan_clip(frames, width=180, height=320, safe_area=safe_area)
    plan, area = plans[-1], safe_area or (0, 0, 180, 320)
    assert {(each.crop, each.concerns) for each in plans} == {(plan.crop, ())}
    assert plan.crop[3] <= box[1] and plan.margin < 0.01 and is_intact(plan, get_face_box(20))
    mapped = plan.map_boxes(box)
    assert (mapped[:2] >= area[:2]).all() and (mapped[2:] <= area[2:]).all()
    assert mapped[2] - mapped[0] > 0.75 * (area[2] - area[0])
    assert plan.unmap_boxes(mapped) == pytest.approx(box)
    left, top, right, bottom = mapped.round().astype(int)
    expected = Image.fromarray(frames[-1]).crop(box).resize((right - left, bottom - top))
    actual = plan.apply(frames[-1])[top:bottom, left:right]
    assert np.corrcoef(actual.ravel(), np.ravel(expected))[0, 1] > 0.8


def test_captions_are_flagged_where_the_layout_must_be_a_crop(retargeter, captioned):
    plan = retargeter.plan_clip(captioned[0], aspect="9:16", layout="crop")[-1]
    assert plan.codes == ("captions_cut",) and is_intact(plan, get_face_box(20))


def test_caption_that_appears_in_a_letterbox_bar_is_whole(retargeter):
    frames = [make_frame(120 + n % 2, brightness=40) for n in range(20)]
    for frame in frames:
        frame[:28] = frame[-28:] = 0
    frames[8:], boxes = zip(*(draw_text(frame, CAPTION) for frame in frames[8:]), strict=True)
    plans = retargeter.plan_clip(frames, aspect="1:1")
    assert all(measure_box(plan, boxes[0])[0] == 1 and plan.crop[1] >= 28 for plan in plans)


def test_letterbox_bars_are_cropped_despite_a_watermark_in_one(retargeter):
    frames = [make_frame(120 + 4 * n, brightness=40) for n in range(14)]
    for frame in frames:
        frame[:28] = frame[-28:] = 0
    marked = (draw_text(frame, "EXAMPLE", (42, 12), 14)[0] for frame in frames)
    plans = retargeter.plan_clip(marked, aspect="9:16")
    assert all(plan.crop[1] >= 28 and plan.crop[3] <= 152 for plan in plans)


def test_split_stacks_two_distant_people_and_leaves_other_shots(retargeter, tmp_path):
    frames = [make_frame(10, 235)] * 5 + [make_frame(100, brightness=100)] * 5
    plans = retargeter.plan_clip(frames, width=180, height=320, layout="split")
    faces = plans[0].map_boxes([get_face_box(10), get_face_box(235)])
    assert (faces // (180, 160, 180, 160)).tolist() == [[0, 0, 0, 0], [0, 1, 0, 1]]
    assert (plans[0].margin, plans[0].concerns) == (0, ())
    mask = np.zeros((360, 640), np.uint8)  # at twice the resolution
    mask[156:204, 524:568] = 1
    rows, columns = plans[0].apply(mask, filter="nearest").nonzero()
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx(
        2 * faces[1], abs=2
    )
    assert plans[-1].window == retargeter.plan_clip(frames, width=180, height=320)[-1].window
    with pytest.raises(InputError, match="cannot be saved"):
        plans[0].save(tmp_path / "split.plan")


def test_focus_follows_the_person_who_was_at_the_point(retargeter):
    positions = range(240, 140, -5)
    frames = [make_frame(5, left) for left in positions]
    plans = retargeter.plan_clip(frames, aspect="9:16", focus=(278, 90))
    centres = [plan.map_points([x + 38, 90])[0] for plan, x in zip(plans, positions, strict=True)]
    assert np.divide(centres, plans[0].size[1]) == pytest.approx(0.5, abs=0.2)
    assert plans[0].margin == 0


def test_zoom_follows_a_head_at_a_constant_scale(retargeter):
    positions = range(60, 120, 3)
    plans = retargeter.plan_clip(map(make_frame, positions), width=64, height=64, zoom="head")
    faces = np.array([p.map_boxes(get_face_box(x)) for p, x in zip(plans, positions, strict=True)])
    heights = faces[:, 3] - faces[:, 1]
    assert faces.min() > 4 and faces.max() < 60 and heights.min() > 20 and np.ptp(heights) < 0.1


def test_protected_subject_is_whole_in_every_frame(retargeter):
    positions = range(60, 120, 3)
    plans = retargeter.plan_clip(map(make_frame, positions), aspect="1:5", protect="subject")
    bodies = [(left + 10, 80, left + 60, 170) for left in positions]
    assert all(map(is_intact, plans, bodies))


def test_safe_area_holds_the_head_in_every_frame(retargeter):
    positions = range(60, 120, 3)
    plans = retargeter.plan_clip(
        map(make_frame, positions), aspect="9:16", safe_area=(0, 0, 100, 70)
    )
    mouth_rows = [plan.map_points([160, 96])[1] for plan in plans]
    assert max(mouth_rows) < 70 and np.ptp(mouth_rows) < 1


def test_long_shot_is_planned_in_segments_without_a_jump(retargeter, monkeypatch):
    def iter_frames():
        for left in positions:
            read.append(left)
            yield make_frame(left), None

    monkeypatch.setattr(shot_sampling, "_MAX_SEGMENT_SECONDS", 1)
    positions, read = range(20, 220, 2), []
    first = next(remaining := retargeter.plan_clip_pixels(iter_frames(), (180, 320), aspect="9:16"))
    assert len(read) < 90
    plans = [first, *remaining]
    assert all(map(is_intact, plans, map(get_face_box, positions)))
    assert np.abs(np.diff(get_window_starts(plans))).max() < 4
