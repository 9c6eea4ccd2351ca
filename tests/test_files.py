"""Text comes back as it was written, whichever encoding saved it."""

import pytest

from dyadlab.files import decode

HEADER = "dyad,seat,round,action,message\n"
RUSSIAN = "Давайте оба выберем первый вариант, так будет лучше для нас обоих."
POLISH = "Proszę, wybierzmy oboje tę samą opcję, bo współpraca się opłaca każdemu."
CHINESE = "我们都选择第一个选项吧，这样对我们两个人都更好。"
GERMAN = "Wählen wir beide die erste Möglichkeit, das wäre für uns größer."


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "utf-16"),
        (POLISH, "cp1250"),
        (CHINESE, "gb18030"),
        (CHINESE, "utf-8-sig"),
        (GERMAN, "cp1252"),
    ],
)
def test_text_is_read_in_the_encoding_that_saved_it(text, encoding):
    table = HEADER + "".join(f'0,0,{round},C,"{text}"\n' for round in range(1, 5))
    assert decode(table.encode(encoding)) == table


@pytest.mark.parametrize("rows", [0, 100_000])
def test_one_accent_in_plain_utf8_survives_however_late_it_comes(rows):
    table = HEADER + "0,0,1,C,fine\n" * rows + "0,0,1,C,café\n"
    assert decode(table.encode()) == table
