"""The themes, at each colour depth. No information is conveyed by colour alone.

A style name is `[bold ][COLOR][ on COLOR]`, where `COLOR` is a key of `Palette.colors`, or one of `_STYLE_ALIASES`.
"""

from collections.abc import Mapping
from functools import cache

from rich.style import Style

SERIES_COUNT = 8
"""The colours `series0`, `series1` and so on tell the series of a chart apart."""
_SERIES_PATTERNS = "█▓▒░▚▞▤▥"
_COLOR_ALIASES = {
    "": "text",
    "focus": "accent",
    "added": "review",
    "removed": "failure",
    "keyword": "accent",
    "string": "review",
    "number": "attention",
    "function": "working",
    "comment": "muted",
}
_STYLE_ALIASES = {
    "current": ("bold accent", Style(underline=True)),
    "found": ("attention", Style(reverse=True)),
    "heading": ("bold muted", Style()),
    "code": ("bold", Style()),
    "key": ("bold accent", Style()),
}
_CHANGED_WORD_COLORS = ("added_word", "removed_word")


class Palette:
    def __init__(self, colors: Mapping[str, str], *, is_dark: bool, has_tints: bool = True) -> None:
        """Without `has_tints`, the backgrounds of a diff are not distinct, so a changed word is in reverse video."""
        self.colors, self.is_dark, self._has_tints = colors, is_dark, has_tints
        self.get_style = cache(self._build_style)

    def _build_style(self, name: str, default_background: str = "background") -> Style:
        foreground, _, background = f" {name}".partition(" on ")
        foreground, attributes = _STYLE_ALIASES.get(foreground.strip(), (foreground.strip(), Style()))
        if foreground.startswith("bold"):
            foreground, attributes = foreground.removeprefix("bold").strip(), attributes + Style(bold=True)
        if background in _CHANGED_WORD_COLORS:
            attributes += Style(bold=True, reverse=not self._has_tints)
        # The cursor takes priority over the tint of a diff line.
        if not background or (default_background == "selected" and background.endswith("_line")):
            background = default_background
        color = self.colors[_COLOR_ALIASES.get(foreground, foreground)]
        return Style.parse(color) + Style(bgcolor=self.colors.get(background)) + attributes


def apply_series_pattern(text: str, style: str) -> str:
    """Return `text` with the pattern of its series in place of full blocks, for output without colour."""
    if not style.startswith("series"):
        return text
    if (upper_style := style.partition(" on ")[2]).startswith("series"):
        # Without a background colour, a cell that two series share would be a hole in its bar.
        return _SERIES_PATTERNS[int((style if text[:1] >= "▄" else upper_style)[6])] * len(text)
    return text.replace("█", _SERIES_PATTERNS[int(style[6])])


_COLOR_NAMES = (
    "background panel selected added_line removed_line added_word removed_word",
    "text muted faint attention review working failure accent",
    " ".join(f"series{index}" for index in range(SERIES_COUNT)),
)


def _parse_colors(backgrounds: str, foregrounds: str, series: str) -> dict[str, str]:
    """Each argument lists the hexadecimal values of one group of `_COLOR_NAMES`."""
    values = (f"#{value}" for value in f"{backgrounds} {foregrounds} {series}".split())
    return dict(zip(" ".join(_COLOR_NAMES).split(), values, strict=True))


# By theme and by Rich's name for the colour system. Rich's nearest match turns a tinted grey into black or navy, so the
# reduced palettes list exact colours of their system.
_DARK_STANDARD = _parse_colors(
    "000000 000000 0000aa 000000 000000 000000 000000",
    "ffffff aaaaaa 555555 ffff55 55ff55 55ffff ff5555 ff55ff",
    "ffff55 55ffff ff55ff 55ff55 ff5555 5555ff ffffff aaaaaa",
)
_HIGH_CONTRAST = _parse_colors(
    "000000 000000 00005f 000000 000000 005f00 870000",
    "ffffff e4e4e4 b2b2b2 ffff00 5fff5f 5fffff ff8787 ffafff",
    "ffff00 5fffff ffafff 5fff5f ff8787 87afff ffffff b2b2b2",
)
_THEME_COLORS = {
    "dark": {
        "truecolor": _parse_colors(
            "12141b 1b1e28 2a3044 15291f 321b20 1f5233 6b2830",
            "dde0e8 939aad 4d546a f5b94a 7fd18b 6cb6ff ff8580 b9a2ff",
            "f0a060 6cb6ff b9a2ff 7fd18b ff8fb8 5fd7d7 d7d787 939aad",
        ),
        "256": _parse_colors(
            "121212 262626 3a3a3a 121212 121212 005f00 870000",
            "dadada 9e9e9e 585858 ffaf5f 87d787 5fafff ff8787 af87ff",
            "ffaf5f 5fafff af87ff 87d787 ff87af 5fd7d7 d7d787 9e9e9e",
        ),
        "standard": _DARK_STANDARD,
    },
    "light": {
        "truecolor": _parse_colors(
            "fcfcfa eeeeea dfe4f4 e6f7e9 fdeaea b4e8be f8c0c0",
            "1f2430 596073 a9aebc 935400 16702f 0a58b8 b81f28 6336c4",
            "c2610f 0a58b8 6336c4 16702f b8246f 087e8b 7a7400 596073",
        ),
        "256": _parse_colors(
            "ffffff eeeeee dadada d7ffd7 ffd7d7 afffaf ffafaf",
            "1c1c1c 585858 a8a8a8 875f00 005f00 005faf af0000 5f00af",
            "d75f00 005faf 5f00af 008700 af005f 008787 878700 585858",
        ),
        "standard": _parse_colors(
            "ffffff ffffff 55ffff ffffff ffffff ffffff ffffff",
            "000000 555555 aaaaaa aa5500 00aa00 0000aa aa0000 aa00aa",
            "aa5500 0000aa aa00aa 00aa00 aa0000 00aaaa 000000 555555",
        ),
    },
    "high-contrast": {"truecolor": _HIGH_CONTRAST, "256": _HIGH_CONTRAST, "standard": _DARK_STANDARD},
}
THEME_NAMES = tuple(_THEME_COLORS)


def create_palette(theme: str, color_system: str | None) -> Palette:
    """Return the palette of `theme` for Rich's `color_system`, which is None for output without colour."""
    colors = _THEME_COLORS[theme]
    return Palette(
        colors.get(color_system or "", colors["standard"]),
        is_dark=theme != "light",
        has_tints=color_system in ("truecolor", "256"),
    )


def create_terminal_palette() -> Palette:
    """Return the terminal's default colours, for command output."""
    foregrounds = "none dim dim yellow green blue red magenta"
    series = "yellow blue magenta green red cyan white bright_black"
    colors = dict(zip(" ".join(_COLOR_NAMES[1:]).split(), f"{foregrounds} {series}".split(), strict=True))
    return Palette(colors, is_dark=True, has_tints=False)
