"""CSV as people, Windows and spreadsheets save it."""

import re

import numpy as np
import pytest

from cmdpkit.errors import InputError
from cmdpkit.tables.cells import label_column
from cmdpkit.tables.formats import delimited
from tests.tables.helpers import CLEAN_LOG, CLEAN_ROWS, instance_of, rows_of

HEADER, *LINES = CLEAN_LOG.splitlines()
BODY = "\n".join(LINES) + "\n"
GERMAN = CLEAN_LOG.replace(",", ";").replace(".", ",")
ORDINARY = {
    "clean": (CLEAN_LOG, None),
    "byte-order mark": ("\ufeff" + CLEAN_LOG, None),
    "crlf": (CLEAN_LOG.replace("\n", "\r\n"), None),
    "cr": (CLEAN_LOG.replace("\n", "\r"), None),
    "mixed line ends": (CLEAN_LOG.replace("\n", "\r\n", 2), None),
    "no last line end": (CLEAN_LOG.rstrip(), None),
    "tabs": (CLEAN_LOG.replace(",", "\t"), "tabs"),
    "semicolons": (CLEAN_LOG.replace(",", ";"), "semicolons"),
    "decimal commas": (GERMAN, "Decimal commas"),
    "thousands points": (GERMAN.replace("1250", "1.250"), "Decimal commas"),
    "thousands spaces": (GERMAN.replace("1250", "1\xa0250"), "Decimal commas"),
    "thousands commas": (CLEAN_LOG.replace("1250.5", '"1,250.5"'), None),
    "sep line": ("sep=;\n" + GERMAN, "sep="),
    "title": ("Plant 4, spring\n\n" + CLEAN_LOG, "header is row 3"),
    "title of two lines": ('"Plant 4\nspring",,,,,,\n' + CLEAN_LOG, "header is row 2"),
    "empty rows": (f"{HEADER}\n\n  \n{BODY},,,,,,\n,,\n\n", "Empty rows"),
    "index": (
        "\n".join(f"{at - 1 if at else ''},{line}" for at, line in enumerate([HEADER, *LINES])),
        "index",
    ),
    "spaces after commas": (CLEAN_LOG.replace(",", ", "), None),
    "all quoted": (re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN_LOG), None),
    "quoted after spaces": (re.sub(r",([^,\n]+)", r', "\1"', CLEAN_LOG), None),
    "delimiter ends rows": (HEADER + "\n" + BODY.replace("\n", ",\n"), None),
    "delimiter ends header": (HEADER + ",\n" + BODY, None),
    "header in words": ("Episode,STEP,State,Action,Next State,reward ,Terminated\n" + BODY, "'Next State'"),
    "usual names": ("episode_id,t,obs,act,next_obs,reward,terminals\n" + BODY, "'next_obs'"),
    "ids with a point": (CLEAN_LOG.replace(",3,", ",3.0,", 1), "'3.0'"),
    "flags in German": (GERMAN.replace(";0\n", ";FALSCH\n").replace(";1\n", ";WAHR\n"), "Decimal commas"),
    "flags in French": (GERMAN.replace(";0\n", ";FAUX\n").replace(";1\n", ";VRAI\n"), "Decimal commas"),
    "flags in words": (CLEAN_LOG.replace(",0\n", ",FALSE\n").replace(",1\n", ",True\n"), None),
    "comment of several lines": (
        HEADER + ",note\n" + BODY.replace("\n", ',"a,b,c,d\ne,f,g,h,i"\n'),
        "'note'",
    ),
}


@pytest.mark.parametrize("variant", ORDINARY)
def test_an_ordinary_file_reads_like_a_clean_one(log_from, variant):
    text, note = ORDINARY[variant]
    log = log_from(text.encode())
    assert rows_of(log) == CLEAN_ROWS
    assert log.states == ("3", "7", "07", "NA")
    assert log.episode_first.tolist() == [0, 3, 4]
    assert note is None or note in " ".join(log.notes)


@pytest.mark.parametrize(
    ("content", "message", "row"),
    [
        ("", "empty", None),
        (HEADER, "no rows", None),
        (HEADER + "\n\n\n", "no rows", None),
        (CLEAN_LOG.encode("utf-16"), "CSV UTF-8", None),
        (CLEAN_LOG.replace("run", "arrêt").encode("cp1252"), "CSV UTF-8", None),
        (CLEAN_LOG.replace("-0.125", "-0,125"), "has 8 cells", 3),
        (CLEAN_LOG.replace("1250.5", "1,250.5"), "has 8 cells", 2),
        (CLEAN_LOG[:-8], "has 6 cells", 5),
        (f"{HEADER}\n{LINES[0]},\n{LINES[1]},9\n", "more cells", 3),
        (LINES[0] + "\n" + CLEAN_LOG, "looks like data", 1),
        (CLEAN_LOG + "Total,3,20,0,20,1253,1\n", "row of totals", 6),
        (f'{HEADER},note\n{LINES[0]},"open\n{LINES[1]},\n{LINES[2]},\n', "opens a quote", 2),
        (f'{HEADER},note\n{LINES[0]},"\n{LINES[1]},"\n{LINES[2]},\n', "opens a quote", 2),
        (CLEAN_LOG.replace("reward", "State"), "could each be state", None),
        (CLEAN_LOG.replace("action", "decision"), "no action column: it has 'episode'", None),
        (CLEAN_LOG.replace("repair", "rep\0"), "NUL", 4),
        (CLEAN_LOG.replace(",1\n", ",2\n"), "expected 0 or 1", 4),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(log_from, content, message, row):
    with pytest.raises(InputError, match=message) as refusal:
        log_from(content)
    assert refusal.value.row == row


def rewards(log_from, delimiter, cells, other="1"):
    lines = [["state", "action", "next_state", "reward", "other"]]
    lines += [["a", "b", "c", f'"{cell}"', f'"{other}"'] for cell in cells]
    return instance_of(log_from("\n".join(map(delimiter.join, lines)))).log.signals["reward"].tolist()


@pytest.mark.parametrize(
    ("delimiter", "cells", "other", "expected"),
    [
        (",", ["1.234", "5"], "1", [1.234, 5]),
        (";", ["1,234", "5"], "1", [1.234, 5]),
        (";", ["1.234", "5"], "0.5", [1.234, 5]),
        ("\t", ["1,234", "5"], "0,5", [1.234, 5]),
        (";", ["1.234", "0,5"], "1", [1234, 0.5]),
        (",", ["1,234", "0.5"], "1", [1234, 0.5]),
        (",", ["1,234", "1,234,567"], "1", [1234, 1234567]),
        (";", ["0.333", "1.234"], "0,5", [0.333, 1.234]),
        (",", ["+1e3", "−2", ".5", "true", "No"], "1", [1000, -2, 0.5, 1, 0]),
    ],
)
def test_the_whole_column_settles_the_decimal_mark(log_from, delimiter, cells, other, expected):
    assert rewards(log_from, delimiter, cells, other) == expected


@pytest.mark.parametrize(
    ("delimiter", "cells", "other", "message"),
    [
        (",", ["5", "1,234"], "1", "could be 1234 or 1.234"),
        (";", ["5", "1.234"], "1", "could be 1234 or 1.234"),
        (";", ["5", "1.234"], "0,5", "could be 1234 or 1.234"),
        (";", ["5", "1,234"], "0.5", "could be 1234 or 1.234"),
        (",", ["1,5", "1.234"], "0.5", "could be 1234 or 1.234"),
        (";", ["0.5", "0,5"], "1", "written like '0.5' in row 2"),
        *((",", ["5", cell], "1", "not read as 0") for cell in ("", " ", "NaN", "NA", "n/a")),
        *((",", ["5", cell], "1", "not a number") for cell in ("#DIV/0!", "5%", "$5", "1_0", "0x1", "T")),
        *((",", ["5", cell], "1", "past the limit") for cell in ("inf", "-1e300")),
    ],
)
def test_a_doubtful_number_is_refused_by_the_job_that_uses_it(log_from, delimiter, cells, other, message):
    with pytest.raises(InputError, match=message) as refusal:
        rewards(log_from, delimiter, cells, other)
    assert (refusal.value.row, refusal.value.column) == (3, "reward")


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("marks", [".,", ". ", ".'", ",.", ",\xa0"])
@pytest.mark.parametrize("form", [".3e", ".3f", ",.3f", ",.1f"])
@pytest.mark.parametrize("value", [1.234, -1234.567])
def test_a_fraction_in_any_locale_is_read_rightly_or_refused(log_from, delimiter, marks, form, value):
    cell = format(value, form).translate(str.maketrans(".,", marks))
    if cell == ("1.234" if delimiter == ";" else "1,234"):
        with pytest.raises(InputError, match="could be 1234"):
            rewards(log_from, delimiter, [cell])
    else:
        assert rewards(log_from, delimiter, [cell]) == [float(format(value, form.lstrip(",")))]


def test_a_bad_column_matters_only_to_a_job_that_uses_it(log_from):
    log = log_from("state,action,next_state,reward,note,cost,cost\na,b,c,1,fine,2,3\n")
    assert list(instance_of(log).log.signals) == ["reward"]
    with pytest.raises(InputError, match="2 columns are called 'cost'"):
        instance_of(log, maximize="cost")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["10", "9", "3.0", "3"], ("3", "9", "10")),
        (["250.1", "250.10", "07", "7"], ("7", "07", "250.1", "250.10")),
        (["NA", "null", "None", "nan"], ("NA", "None", "nan", "null")),
        (["1e+05", "3.000000000000000000e+00", "4"], ("3", "4", "100000")),
        (["3,0", "4,0"], ("3", "4")),
        (["3,0", "3,1"], ("3,0", "3,1")),
        (["1e5", "2E10"], ("1e5", "2E10")),
        (["us\u00e9", "use\u0301"], ("us\u00e9",)),
        (["9007199254740993", "9007199254740992"], ("9007199254740992", "9007199254740993")),
    ],
)
def test_labels_are_text(log_from, cells, labels):
    assert log_from("state;action;next_state\n" + "".join(f"{c};a;{c}\n" for c in cells)).states == labels


def test_labels_that_look_alike_get_a_note(log_from):
    assert "'Good' and 'good' look alike" in " ".join(
        log_from("state,action,next_state\ngood,a,Good\n").notes
    )


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**12)
    monkeypatch.setattr(delimited, "BLOCK_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(label_column, "MERGE_TEXTS", 100)


def test_nothing_is_guessed_from_the_first_rows(log_from, small_blocks):
    log = log_from("state;action;next_state;reward\n" + "7;0;7;1.000\n" * 60_000 + "07;0;x;0,5\n")
    assert log.states == ("7", "07", "x")
    assert log.signals["reward"].tolist() == [1000] * 60_000 + [0.5]


@pytest.mark.parametrize("rows", [60_000, 400_000])
@pytest.mark.parametrize("last", [b"us\xe9,run,good\n", b"good,run,us\xc3"])
def test_bad_bytes_far_down_are_refused(log_from, rows, last):
    with pytest.raises(InputError, match="CSV UTF-8"):
        log_from(b"state,action,next_state\n" + b"good,run,good\n" * rows + last)


def test_many_blocks_keep_each_cell_in_its_row(log_from, small_blocks):
    rng = np.random.default_rng(0)
    cells = zip(*rng.integers(900, size=(3, 5_000)).tolist(), rng.normal(size=5_000).tolist(), strict=True)
    expected = [(f"s{state}", str(action), f"s{to}", False, reward) for state, action, to, reward in cells]
    text = "".join(f"{state},{action},{to},{reward}\n" for state, action, to, _, reward in expected)
    assert rows_of(log_from("state,action,next_state,reward\n" + text)) == expected


def test_row_numbers_count_titles_and_blank_rows(log_from, small_blocks):
    text = "Title\n\nstate,action,next_state\n" + "a,b,c\n \n\n" * 2_000 + "a,,c\n \na,b,c\n"
    with pytest.raises(InputError, match="row 6004, column 'action'"):
        log_from(text)


def test_a_mapping_outranks_the_usual_names(log_from):
    columns = {
        "state": "Bin",
        "next_state": "next bin",
        "reward": "Profit (€)",
        "fixes": "action",
        "step": None,
    }
    log = log_from("state,bin,action,Next_Bin,t,Profit (€)\nOhio,4,1,5,21.5,9\n", columns=columns)
    assert rows_of(log) == [("4", "1", "5", False, 9)]
    assert {name: values[0] for name, values in log.signals.items()} == {"t": 21.5, "reward": 9, "fixes": 1}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"terminted": "reward"}, "did you mean 'terminated'"),
        ({"action": "decision"}, "no columns of that name"),
        ({"state": "step", "action": "step"}, "two roles"),
        (["state"], "must map our names"),
    ],
)
def test_a_wrong_mapping_is_refused(log_from, columns, message):
    with pytest.raises(InputError, match=message):
        log_from(CLEAN_LOG, columns=columns)
