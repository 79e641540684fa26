"""Every built-in type of check, by its name."""

from evaldsl.assertions import formats, judged, likeness, results, text

CHECK_TYPES = text.TYPES | likeness.TYPES | formats.TYPES | results.TYPES | judged.TYPES
