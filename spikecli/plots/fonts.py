"""Fonts for users' labels, which may be in any script."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import matplotlib
from matplotlib import font_manager

from spikecli.files.result import Result

_DEFAULT = "DejaVu Sans"
_REGULAR_WEIGHT = 400
_MISSING_GLYPH = re.compile(r"Glyph \d+ .*missing from|Matplotlib currently does not support")


@contextmanager
def fonts_for(results: Sequence[Result], say: Callable[[str], None]) -> Iterator[None]:
    """Draw with installed fonts that have the results' characters, and `say` once if none has."""
    families = [*matplotlib.rcParams["font.family"], *_fallbacks(_characters(results))]
    lacking = False

    def is_other_news(message: object) -> bool:
        nonlocal lacking
        text = message.getMessage() if isinstance(message, logging.LogRecord) else str(message)
        is_glyph = bool(_MISSING_GLYPH.match(text)) or "does not have a glyph" in text
        lacking |= is_glyph
        return not is_glyph

    mathtext = logging.getLogger("matplotlib.mathtext")  # it logs where plain text warns
    mathtext.addFilter(is_other_news)
    try:
        with (
            matplotlib.rc_context({"font.family": families}),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.filterwarnings("always", _MISSING_GLYPH.pattern)
            yield
    finally:
        mathtext.removeFilter(is_other_news)
    for warning in caught:
        if is_other_news(warning.message):
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
    if lacking:
        say(
            "No installed font has some characters of the labels, so the figure shows boxes for "
            "them. The result and its exports hold them whole."
        )


def _characters(results: Sequence[Result]) -> set[int]:
    """The code points beyond ASCII in the settings, labels and texts of `results`."""
    texts = []
    for result in results:
        texts += [repr(result.spec), str(result.path)]
        for array in (*result.labels.values(), *result.values()):
            texts += array.ravel().tolist() if array.dtype == object else []
    return {ord(character) for text in texts if not text.isascii() for character in text}


def _fallbacks(wanted: set[int]) -> Iterator[str]:
    """Installed families that between them have the characters that the default font lacks."""
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda f: (f.name != _DEFAULT, f.name))
    for font in fonts:
        if not wanted:
            return
        is_regular = (font.style, font.weight) == ("normal", _REGULAR_WEIGHT)
        if is_regular and not font.name.startswith("Last Resort"):  # that one is the boxes
            with suppress(OSError, RuntimeError):  # a font that is gone, or has no outlines
                if covered := wanted & font_manager.get_font(font.fname).get_charmap().keys():
                    wanted = wanted - covered
                    yield font.name
