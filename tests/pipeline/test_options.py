"""The options, from each spelling to the values that the layout reads."""

from urllib.parse import parse_qsl

import numpy as np
import pytest

from cycle_ir import InputError
from cycle_ir.features.user_masks import rasterise_region
from cycle_ir.image.sizes import Target
from cycle_ir.layout.options import Options
from cycle_ir.pipeline.option_parser import parse_query


def parse_query_string(query):
    return parse_query(parse_qsl(query.replace("%", "%25")))


def parse_to_options(query):
    cli_options = parse_query_string(query)
    return Options(**vars(cli_options.targets[0]), **cli_options.options)


@pytest.mark.parametrize("focus", [("75%", 20), "300,10%", np.array([300, 20])])
def test_focus_resolves_to_fractions_of_the_source(focus):
    assert Options(width=9, focus=focus).resolve_focus((200, 400)) == (0.75, 0.1)


@pytest.mark.parametrize("name", ["safe-area", "safe_area"])
def test_query_sets_the_framing_options(name):
    options = parse_to_options(f"size=100x200&{name}=6%,28,94,75%&focus=10,20&zoom=subject")
    assert options.resolve_safe_area((200, 100)) == (0.06, 0.14, 0.94, 0.75)
    assert (options.resolve_focus((40, 40)), options.zoom) == ((0.25, 0.5), "subject")


def test_framing_options_are_unset_by_default():
    options = Options(width=9)
    assert options.resolve_focus((9, 9)) is options.resolve_safe_area((9, 9)) is None
    assert (options.zoom, options.protects_subject) == ("none", False)


def test_protect_subject_combines_with_boxes():
    options = parse_to_options("width=9&protect=subject&protect=0,0,50%,100%")
    assert options.protects_subject
    assert rasterise_region(options.protect, (20, 20), "protect").mean() == 0.5
    assert not rasterise_region("subject", (20, 20), "protect").any()
    assert not Options(width=9, protect=[np.ones((2, 2)), (0, 0, 5, 5)]).protects_subject


@pytest.mark.parametrize(
    ("query", "expected"),
    [("width=9", True), ("height=9%", True), ("size=9x9", False), ("width=9&aspect=1", False)],
)
def test_is_one_sided_needs_exactly_one_length(query, expected):
    assert parse_to_options(query).is_one_sided is expected


def test_split_layout_is_joint_for_a_still():
    layouts = [
        parse_to_options(f"width=9&layout={name}").still_layout for name in ("split", "crop")
    ]
    assert layouts == ["joint", "crop"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("focus=5", "focus: a point is X,Y in pixels or percentages, not '5'"),
        ("focus=nan,5", "a point is X,Y"),
        ("focus=120%,5", "focus 120%,5 is outside the image"),
        ("focus=-3,5", "focus -3,5 is outside the image"),
        ("safe-area=6%,14%,6%,25%", "safe_area 6%,14%,6%,25% is empty"),
        ("safe-area=0,0,101%,90%", "safe_area 0,0,101%,90% is outside the output"),
        ("protect=0.8,0.6,0.99,0.9", "did you mean 80%,60%,99%,90%"),
        ("discard=0,0,1,1", "did you mean 0%,0%,100%,100%"),
        ("safe-area=0.1,0,90%,90%", "did you mean 10%,0%,90%,90%"),
        ("focus=.5,.5", "did you mean 50%,50%"),
        ("size=75x100%", "did you mean 75%x100%, or --width 75 --height 100%"),
        ("size=50%", "did you mean 50%x50%"),
        ("size=x400", "did you mean --height 400"),
        ("size=16:9", "did you mean --aspect 16:9"),
        ("height=0.5", "did you mean 50%"),
        ("height=1,080", "not '1,080'$"),
        ("height=1,000%", "not '1,000%'$"),
        ("aspect=1:2:3", "must be a ratio"),
        ("keep=80", "did you mean 80%"),
        ("keep=120%", "not '120%'$"),
        ("fill=none", "did you mean never, or transparent"),
        ("fill=ff8800", "did you mean '#ff8800'"),
        ("fill=rgb(999,0,0)", "fill must be"),
        ("quality=0.8", "whole number from 1 to 100, not '0.8'"),
        ("discard=subject", "discard takes masks and boxes"),
        ("layout=paper&focus=5,5", "layout paper cannot be combined with focus"),
        ("layout=paper&protect=subject", "layout paper cannot be combined with protect"),
        ("layout=split&zoom=head", "layout split cannot be combined with zoom head"),
        ("keep=1&zoom=subject", "keep 1 cannot be combined with zoom subject"),
        ("strength=0.5&zoom=head", "strength 0.5 cannot be combined with zoom head"),
        ("strength=0&safe-area=0,0,9,9", "strength 0 cannot be combined with safe_area"),
        ("protect=subject&zoom=head", "protect subject cannot be combined with zoom head"),
    ],
)
def test_invalid_options_are_named_before_any_image_is_read(query, message):
    with pytest.raises(InputError, match=message):
        parse_to_options(f"width=9&{query}")


def test_coordinates_are_checked_against_the_actual_size():
    options = Options(width=9, focus=(50, 10), safe_area=(0, 0, 50, 10), discard=(40, 0, 60, 20))
    with pytest.raises(InputError, match="focus 50,10 is outside the 40x30 image"):
        options.resolve_focus((30, 40))
    with pytest.raises(InputError, match="safe_area 0,0,50,10 is outside the 40x30 output"):
        options.resolve_safe_area((30, 40))
    with pytest.raises(InputError, match="focus 50,10 is in a discard region"):
        options.resolve_focus((30, 100))


@pytest.mark.parametrize(
    ("query", "canonical"),
    [
        ("size=1080\N{MULTIPLICATION SIGN}720", "size=1080x720"),
        ("size=1080px X 720px", "size=1080x720"),
        ("size=75%x100%!", "width=75%&height=100%"),
        ("aspect=9/16", "aspect=9:16"),
        ("aspect=16x9", "aspect=16:9"),
        ("aspect=1,91 : 1", "aspect=1.91:1"),
        ("width=600px&height=50,5 %", "width=600&height=50.5%"),
        ("width=9&keep=80%&strength=0,5", "width=9&keep=0.8&strength=0.5"),
        ("width=9&fill=Blur&layout=Crop&zoom=Head", "width=9&fill=blur&layout=crop&zoom=head"),
        ("width=9&protect=Subject&quality=85%", "width=9&protect=subject&quality=85"),
        ("width=9&protect=0px,0,20px,9", "width=9&protect=0,0,20,9"),
    ],
)
def test_alternative_spellings_parse_like_the_canonical_one(query, canonical):
    assert parse_query_string(query) == parse_query_string(canonical)


def test_library_accepts_the_same_spellings():
    options = Options(width="600px", aspect="3/2", keep="80%", fill="Transparent", layout="Crop")
    assert (options.target, options.target.resolve((9, 9))) == (
        Target("600", None, "3:2"),
        (400, 600),
    )
    assert (options.keep, options.fill, options.layout) == (0.8, (0, 0, 0, 0), "crop")


def test_small_pixel_coordinates_are_not_mistaken_for_fractions():
    for box in [(0.5, 0.5, 10, 20), (0, 0, "50%", "100%"), (1, 1, "50%", "100%")]:
        assert rasterise_region(box, (20, 20), "protect").any()
    assert Options(width=9, focus=(0, 0)).resolve_focus((9, 9)) == (0, 0)
    with pytest.raises(InputError, match="did you mean 10%,20%,50%,60%"):
        rasterise_region(np.array([[0.1, 0.2, 0.5, 0.6]]), (20, 20), "protect")
