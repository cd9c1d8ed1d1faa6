"""Reasons to inspect an output. Each has a stable code for programs and a message for people."""

from enum import StrEnum


class Concern(StrEnum):
    """The value is the message, which plans store. The lower-case name is the code."""

    PROTECTED_HARMED = "protected area is cut or bent"
    DISCARD_VISIBLE = "discarded area is still visible"
    HEADS_CUT = "heads cut or left out"
    FACES_CUT = "faces cut or left out"
    PEOPLE_CUT = "people cut or left out"
    TEXT_CUT = "text cut or left out"
    SUBJECT_CUT = "much of the subject is trimmed"
    CAPTIONS_CUT = "captions cut or left out"
    FACES_DEFORMED = "faces out of shape"
    PEOPLE_DEFORMED = "people out of shape"
    TEXT_DEFORMED = "text out of shape"
    SUBJECT_DEFORMED = "subject out of shape"
    WIDE_PADDING = "wide margins"
    NO_ZOOM_TARGET = "nothing found to zoom to"
    UPSCALED = "enlarged more than 2 times"
    OUTSIDE_SAFE_AREA = "heads or text outside the safe area"

    @property
    def code(self) -> str:
        return self.name.lower()
