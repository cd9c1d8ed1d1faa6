"""Every tuned weight of the layout. docs/layout.md states the energy that they enter.

Losing all of an image's attention costs 1. A stiffness is a marginal cost, for each whole side of
length gained, so that cropping, warping and padding are comparable. A pair is a ramp: the values
at which a measure starts to count, and at which it counts fully.
"""

# Which detections matter
CONFIDENCE = {
    "people": (0.3, 0.74),
    "faces": (0.3, 0.43),
    "text": (0.3, 0.75),
    "objects": (0.3, 0.8),
    "heads": (0.33, 0.51),
}
# The square root of the area at which a box counts fully. It starts to count at half of that.
MIN_SIZE = {"people": 0.15, "faces": 0.042, "text": 0.1, "objects": 0.25, "heads": 0.095}
RELATIVE_SIZE = (0.3, 0.8)  # beside the largest box of its class
OFF_SUBJECT = 0.2  # the importance of a person or head that lies outside the subject map
CROWD_COUNT = 6.0  # past this many of a class, each counts for less
SIGNAGE = 0.041  # the importance of text beside a head, unless it is a headline
HEADLINE_SIZE = (0.092, 0.14)

# Cropping: the cost of omitting all of a thing, and of a window edge through it
CROP = 0.055  # anything at all
ATTENTION_POWER = 1.6
TOP_PREFERENCE = 0.58  # the top row counts e ** this times, and the bottom row as much less
OFF_CENTRE = 0.3  # for a window whose centre is a whole side away from the subject's
SUBJECT, SUBJECT_CUT = 0.61, 0.17
HEAD, HEAD_CUT = 1.5, 1.2
FACE, FACE_CUT = 2.0, 0.98
BODY, BODY_CUT = 0.25, 0.12
TORSO = 0.78  # of a person whose head was not detected
TEXT, TEXT_CUT = 3.9, 3.3
GRAPHIC_TEXT = 6.0  # added to TEXT in a graphic
GRAPHIC_FLATNESS = (0.45, 0.65)  # the fraction of an image that is flat, by which it is a graphic
VEHICLE = 10.0  # added to SUBJECT
FOREGROUND = 25.0  # for each side's length, on a plain background
CLEARANCE = 0.1  # the space to leave round a head or subject, as a fraction of the output
HEAD_CLEARANCE, SUBJECT_CLEARANCE = 0.3, 0.13  # the cost of having none on one side
# A length over the window's, by which a thing can be whole. The warp may still fit it.
HEAD_FIT, FACE_FIT, SUBJECT_FIT = (0.95, 0.77), (1.42, 1.15), (1.5, 1.1)
SUBJECT_LEVEL = (0.28, 0.95)  # of the subject map

# Warping: the marginal cost at which a strip starts to deform
FLAT, DETAIL, LINES = 0.023, 0.15, 1.6  # anywhere; added by texture; added by slanted edges
ATTENTION_STIFFNESS = 3.0
SUBJECT_STIFFNESS = 3.0  # also under the map of a person, face or text that has no box
RIGID = 40.0  # under a head, face, person, text or foreground
EVENNESS = 2.0  # deforming by a factor f multiplies a strip's marginal cost by f ** this
EASING = 0.015  # the fraction of a side over which stiffness decays beside a subject

# Padding
PADDING = 5.0  # its marginal cost
ANY_PADDING = 0.35  # the cost of having any
MAX_STRETCH, MAX_WIDENING = 1.7, 4.0  # past which padding is used, whatever it costs
SHRINK = 1.7  # the cost of subjects shrunk to nothing
SHRINK_UNPADDED = 0.66  # the same without padding, where the alternative is to drop one

# Users' options
PROTECTED = 2000.0  # as a cost and as a stiffness
DISCARDED = 30.0  # for each side's length that stays visible
FOCUS = 12.0  # replaces OFF_CENTRE, and is the cost of omitting the focused subject's core

# Clips. A frame's cost counts for each second, and a distance is a fraction of the shrink axis.
FORBIDDEN = 50.0  # a window that costs this much more than the best cuts something protected
MIN_WARP_GAIN = 0.12  # over a plain crop; a warp shows more in motion, and is slower to render
SWITCH = 20.0  # leaving a visible subject costs as much as losing it for this many seconds
SEARCH = 3.0  # the cost of panning a whole side to a subject that has just appeared
MAX_SUBJECT_SPEED = 1.5  # sides per second
TRACK_RADIUS = 0.25  # how far the window may be from the subject's track, over the window's length
EROSION_RADIUS = 0.175  # likewise, the gap in a subject that its track can cross
MOVE, SPEED = 0.3, 0.03  # the cost of a distance, and of a squared speed
SMOOTHING_SECONDS = 0.15  # over which a pan starts and stops (a Gaussian's standard deviation)
LEAD_ROOM, LEAD = 0.1, 0.6  # over the window's length; the cost of missing it by a whole side
LEAD_SPEED = (0.04, 0.15)  # the subject's speed against the background, in sides per second
LEAD_SECONDS = 0.8  # the standard deviation over which that speed is averaged
