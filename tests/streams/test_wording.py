import pytest

from streams.wording import is_blank, percent, visible


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0, "0%"),
        (0.00004, "0.004%"),
        (0.004, "0.4%"),
        (0.19, "19%"),
        (0.9996, "99.96%"),
        (1, "100%"),
    ],
)
def test_a_share_is_never_rounded_to_none_or_all(share, text):
    assert percent(share) == text


def test_what_would_hide_or_reverse_text_is_shown_and_real_names_are_left_alone():
    assert visible("a\u202eb\u200b\x1b") == "a[U+202E]b[U+200B][U+001B]"
    assert visible(persian := "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627") == persian
    assert is_blank(" \u3164\u2800\u200d")
    assert not is_blank(persian)
