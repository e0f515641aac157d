"""Highlighted diffs and code. The highlighting process is real."""

import time

import pytest
from rich.cells import cell_len

from agent_inbox.views.code import render_code, render_diff_rows
from agent_inbox.views.highlighting import process
from agent_inbox.views.highlighting.process import NO_HIGHLIGHT, HighlightSource, compute_highlights
from tests.support.transcripts import UNSAFE_TEXT, is_sanitized


def highlight_diff(diff, path="cart.py"):
    source = HighlightSource(diff, path, is_diff=True)
    return compute_highlights([source])[source]


def list_styled_texts(highlight, style_fragment):
    return [text for row in highlight.rows for text, style in row if style_fragment in style]


def list_line_texts(diff, highlight, width):
    rows = render_diff_rows(diff, highlight, width, 10_000)
    return ["".join(text for text, _ in line) for lines in rows for line in lines]


@pytest.mark.parametrize(
    ("path", "code", "keyword"),
    [
        ("a.py", "return 1", "return"),
        ("/src/a.ts", "const a = 1", "const"),
        ("a.tsx", "const a = <b />", "const"),
        ("a.rs", "fn main() {}", "fn"),
        ("a.go", "func main() {}", "func"),
        ("a.h", "return 1;", "return"),
        ("a.sql", "SELECT 1", "SELECT"),
        ("Dockerfile", "FROM debian", "FROM"),
    ],
)
def test_language_follows_the_file_name(path, code, keyword):
    assert list_styled_texts(highlight_diff(f"@@ -0,0 +1 @@\n+{code}", path), "keyword on added_line") == [keyword]


def test_each_file_of_a_patch_has_its_own_language():
    diff = "@@ add a.py\n@@ -0,0 +1 @@\n+def fn(): ...\n@@ add b.rs\n@@ -0,0 +1 @@\n+fn def() {}"
    assert list_styled_texts(highlight_diff(diff, "a.py, b.rs"), "keyword") == ["def", "fn"]


def test_only_changed_words_of_similar_lines_are_marked():
    diff = "@@\n-total = price * count\n-print(total)\n+wait_for_lock()\n+total = net_price * count\n+return None"
    highlight = highlight_diff(diff, "notes.unknown")
    assert list_styled_texts(highlight, "removed_word") == ["price"]
    assert list_styled_texts(highlight, "added_word") == ["net_price"]


def test_changed_indentation_is_marked():
    assert list_styled_texts(highlight_diff("@@\n-  stop()\n+    stop()"), "_word") == ["  ", "    "]


@pytest.mark.parametrize("width", [12, 41, 100])
def test_highlight_changes_no_character_and_no_line_break(width):
    diff = (
        f"@@ -9,2 +9,3 @@ def total():\n \tname = '数据库 👩‍💻 é' * 3\n\n-\tx = {UNSAFE_TEXT!s}\n+\tx = 1\r\n"
        f"+{'a = 1; ' * 40}\n+{'b' * 3000}\n\\ No newline at end of file"
    )
    highlight = highlight_diff(diff)
    assert list_styled_texts(highlight, "number")
    lines = list_line_texts(diff, highlight, width)
    assert lines == list_line_texts(diff, NO_HIGHLIGHT, width)
    assert all(cell_len(line) <= width and is_sanitized(line.replace("\N{ZERO WIDTH JOINER}", "")) for line in lines)
    assert "".join(lines).count("b") == 3000 + diff.replace("b" * 3000, "").count("b")


def test_wide_diff_has_the_old_and_the_new_line_number():
    diff = "@@ -9,2 +19,2 @@\n-old\n+new\n same"
    assert [line.split() for line in list_line_texts(diff, NO_HIGHLIGHT, 100)[1:]] == [
        ["9", "-", "old"],
        ["19", "+", "new"],
        ["10", "20", "same"],
    ]


def test_minified_line_and_the_end_of_a_huge_file_stay_plain():
    diff = "@@ -0,0 +1,3001 @@\n+" + "var a=1;" * 2000 + "\n+var b=2;" * 3000
    highlight = highlight_diff(diff, "bundle.js")
    assert highlight.get_spans(1) == ()
    assert ("var", "keyword on added_line") in highlight.get_spans(2)
    assert highlight.get_spans(3000) == ()


def test_source_that_times_out_stays_plain_and_does_not_lose_the_others(monkeypatch):
    monkeypatch.setattr(process, "_TIMEOUT_SECONDS", 2)
    # Comparing lines of one repeated token is the worst case of difflib.
    slow_diff = "@@\n" + f"-{'a,' * 199}\n" * 240 + f"+{'a,' * 100}{',a' * 99}\n" * 240
    first, slow, last = (HighlightSource(diff, "a.py", is_diff=True) for diff in ("+1", slow_diff, "+2"))
    started_at = time.monotonic()
    highlights = compute_highlights([first, slow, last])
    assert time.monotonic() - started_at < 6
    assert highlights[first].rows and highlights[slow] is NO_HIGHLIGHT and last not in highlights


def test_code_block_is_highlighted_by_its_language():
    source = HighlightSource("let a = 'b'", language="js")
    [line] = render_code(source.text, compute_highlights([source])[source], 80)
    assert {("let", "keyword"), ("'b'", "string")} <= set(line)
