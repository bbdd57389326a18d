from datetime import timedelta

import polars as pl
import pytest

from schemas import InputError, Label, Prediction, Referral
from triagewatch.files.columns import Columns
from triagewatch.files.messages import holds_messages, predictions_in
from triagewatch.files.tables import read_table

FOREIGN = [
    ("cp1250", "Ból w klatce piersiowej, duszność, gorączka"),
    ("cp1250", "Bolest na hrudi, dušnost, horečka, křeče v břiše"),
    ("cp1251", "Боль в груди, одышка, температура"),
    ("cp1253", "Πόνος στο στήθος, δύσπνοια, πυρετός"),
    ("cp1254", "Göğüs ağrısı, nefes darlığı, ateş ve baş dönmesi"),  # noqa: RUF001
    ("cp1257", "Krūtinės skausmas, dusulys, karščiavimas"),
    ("cp949", "가슴 통증, 호흡 곤란"),
    ("cp950", "病人主訴胸痛及呼吸困難已經三天 今天早上開始發燒"),
]
WESTERN = ["résumé", "café", "Müller", "à", "38°C ±1 m²", "naïve", "“dizzy”", "Çelik", "50µg £5"]
WESTERN += ["£20", "déjà vu", "5\xa0mg", "è più"]


@pytest.fixture
def save(tmp_path):
    def save(content, encoding="utf-8"):
        path = tmp_path / "export"
        path.write_text(content, encoding)
        return path

    return save


@pytest.mark.parametrize("english_rows", [0, 40])
@pytest.mark.parametrize(("encoding", "note"), FOREIGN + [("cp1252", word) for word in WESTERN])
def test_a_windows_code_page_keeps_its_letters(save, encoding, note, english_rows):
    content = f'id,text\n1,"{note}"\n' + "2,chest pain and short of breath\n" * english_rows
    assert read_table(save(content, encoding)).texts(["text"])[0] == note.replace("\xa0", " ")


@pytest.mark.parametrize("content", ["id,text\n1,Ménière\n", '{"text": "Ménière"}\n'])
@pytest.mark.parametrize("saved_as", ["mac_roman", "utf-8", "utf-8-sig", "utf-16"])
def test_a_named_encoding_is_used_unless_the_file_is_unicode(save, content, saved_as):
    assert read_table(save(content, saved_as), "mac_roman").texts(["text"]) == ["Ménière"]


@pytest.mark.parametrize(("named", "line"), [("utf-8", 3), ("ascii", 3), ("utf-16", 1)])
def test_a_named_encoding_that_does_not_fit_is_refused(save, named, line):
    with pytest.raises(InputError, match=f"line {line} is not {named} text.*--encoding"):
        read_table(save("id,text\n1,rash\n2,Ménière\n", "cp1252"), named)


def test_full_width_digits_are_a_number_but_a_power_is_not(save):
    table = read_table(save("id,age\n1,\uff13\uff10\n2,10²\n3,\uff10\uff17\n4,\n"))
    assert [row["age"] for row in table.attributes(["age"])] == [30, "10²", "\uff10\uff17", None]


def test_a_parquet_file_from_a_notebook_keeps_whole_ids_and_leaves_out_lists(tmp_path):
    columns = {"id": [7.0, None], "vector": [[0.1], [0.2]], "wait": [timedelta(hours=1)] * 2}
    pl.DataFrame(columns | {"p": [0.05, 10.0]}).write_parquet(tmp_path / "log")
    table = read_table(tmp_path / "log")
    assert table.columns == ["id", "wait", "p"]
    assert table.cells("id").to_list() == ["7", None]
    assert table.numbers("p").tolist() == [0.05, 10]


@pytest.mark.parametrize(
    ("kind", "line", "expected"),
    [
        (Referral, '{"referral_id":"1","text":"rash"}', True),
        (Referral, '{"referral_id":"1","text":"rash","attributes":{},"ward":2}', True),
        (Referral, '{"referral_id":"1","text":"rash","age":3}', False),
        (Prediction, '{"referral_id":"1","p_a":0.2,"p_b":0.8}', False),
        (Label, '{"referral_id":"1","text":"rash","label":null}', False),
    ],
)
def test_a_table_saved_as_json_lines_is_told_from_messages(save, kind, line, expected):
    assert holds_messages(save(f"\n{line}\n"), kind) is expected


def test_predictions_keep_what_the_monitor_reads_from_the_same_file(save):
    table = read_table(save("p_a,p_b,blind,calibration_cases\n.2,.8,TRUE,180\n.6,.4,,\n"))
    sent = predictions_in(table, Columns(), ["1", "2"], ())
    assert [(one.blind, one.calibration_cases) for one in sent] == [(True, 180), (False, None)]


def test_predictions_keep_the_level_that_was_shown_and_their_groups(save):
    table = read_table(save("p_a,p_b,suggested,Age\n.2,.8,a,81\n.6,.4,,\n"))
    sent = predictions_in(table, Columns(), ["1", "2"], ["age"])
    assert [(each.suggested, each.groups) for each in sent] == [("a", {"age": "75+"}), (None, None)]
