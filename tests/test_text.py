"""Text is read as it was written, or refused."""

import gzip
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import dxkit
from dxkit import tools
from dxkit_drebin.text_files import read_names
from dxkit_tabular import Table

MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1)


def read(data, **options):
    Path("file.txt").write_bytes(data)
    return tools.read_text("file.txt", **options)


@given(TEXTS)
@example("age,income\n20,≤50K\n21,>50K\n")
@example("cat\ndog\n€50k+\n")
@example("GIF89aé")
@example("\x1b[31mé\x01\x02")
@example('<?xml version="1.0" encoding="koi8-r"?>é')
def test_unicode_is_never_taken_for_another_encoding(text):
    assert read(text.encode()) == read(gzip.compress(text.encode())) == text
    assert {read(f"\ufeff{text}".encode(encoding)) for encoding in MARKED} == {text}


WESTERN = ("España", "Genève", "µg/m³", "Ærø, Århus, Tromsø", "Þórður Guðrún", "São João da Ponte")


def test_windows_text_is_read_and_said_once_to_be_a_guess(caplog):
    assert read(b"") == "" and read("Köln".encode()) == "Köln" and not caplog.text
    late = "n\n" + "1\n" * 20_000 + "informação"
    for text in (
        "Köln",
        "€5 \u2013 “naïve”",
        "ÿ",
        "José",
        "£20",
        "1\xa0234",
        "Größe",
        late,
        *WESTERN,
    ):
        assert read(text.encode("cp1252")) == text
    assert caplog.text.count("file.txt is not UTF-8, and is read as Windows-1252") == 1


CODE_PAGES = {
    "cp1251": ["Скучный сюжет", "Москва", "Казань"],
    "koi8-r": ["Скучный сюжет", "Москва", "Казань"],
    "cp866": ["Скучный сюжет", "Москва", "Казань"],
    "cp932": ["退屈な話だった", "東京", "大阪"],
    "euc-jp": ["退屈な話だった", "東京", "大阪"],
    "gbk": ["剧情很无聊", "北京", "上海"],
    "cp950": ["劇情很無聊", "台北", "高雄"],
    "cp949": ["지루한 이야기", "서울", "부산"],
    "cp1253": ["Πολύ καλή ταινία", "Αθήνα", "Πάτρα"],
    "cp1250": ["Ten film był naprawdę świetny", "Kraków", "Gdańsk"],
    "cp1254": ["Yarın sabah erken kalkacağım", "İzmir", "Muğla"],  # noqa: RUF001
    "cp1257": ["Šis filmas buvo tikrai puikus, ačiū", "Klaipėda", "Panevėžys"],
    "utf-16-le": ["cat、ねこ", "dog", "bird"],
    "utf-16-be": ["cat、ねこ", "dog", "bird"],
}


@pytest.mark.parametrize("before", ["", "id,town,size\n" + "17,Bern,2.5\n" * 5000], ids=len)
@pytest.mark.parametrize("encoding", CODE_PAGES)
def test_other_code_pages_must_be_named_however_late_their_letters_come(encoding, before):
    text = before + "".join(f"{at},{word},0.5\n" for at, word in enumerate(CODE_PAGES[encoding]))
    with pytest.raises(dxkit.InputError, match=r"file\.txt is not .* in UTF-8.*:encoding="):
        read(text.encode(encoding))
    assert read(text.encode(encoding), encoding=encoding) == text


@pytest.mark.parametrize("encoding", ["utf-8", "no such"])
def test_a_named_encoding_is_never_given_up_for_another(encoding):
    with pytest.raises(dxkit.InputError, match=f"is not {encoding} text"):
        read("Köln".encode("cp1252"), encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_schemas_tables_and_features_are_decoded_alike(encoding):
    Path("dxkit.toml").write_text('seeds = "≤50K.csv"', encoding)
    Path("rules.toml").write_text('[columns]\n"€" = { values = ["≤50K", ">50K"] }', encoding)
    Path("rows.csv").write_text("age,€\n20,>50K\n21,≤50K\n", encoding)
    Path("features.txt").write_text("url::€\nurl::≤\n", encoding)
    assert tools.read_config() == {"seeds": "≤50K.csv"}
    assert Table(Path("rules.toml")).load(Path("rows.csv")).numbers.tolist() == [[20, 1], [21, 0]]
    assert read_names(Path("features.txt")) == ["url::€", "url::≤"]


def test_every_number_can_be_set_in_a_settings_file():
    whole = ["limit", "every", "train_limit", "steps", "seed", "batch_size", "workers"]
    settings = dict.fromkeys(whole, 3) | {"time": 1.5, "until_coverage": 0.5}
    Path("dxkit.toml").write_text("".join(f"{key} = {one}\n" for key, one in settings.items()))
    assert tools.read_config() == settings
    Path("dxkit.toml").write_text('every = "3"')
    with pytest.raises(dxkit.InputError, match="every must be a number"):
        tools.read_config()
