import datetime as dt
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from bayesnoise.cli.reading import ReadOptions, read_file

pytestmark = pytest.mark.filterwarnings("error")

XY = {"x": "any", "y": "any"}
PLAIN = ReadOptions()
NAN = np.nan


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("x,y\n1.5,-2\n1234.5,4", [2, 3]),
        ("x;y\r\n1,5;-2\r\n1.234,5;4\r\n;\r\n", [2, 3]),
        ("x\ty\r1,5\t−2\r1\xa0234,5\t4\r", [2, 3]),
        ("x|y\n1.5|-2\n1'234.5|４\n", [2, 3]),
        ("\ufeffsep=;\nx;y\n1,5;-2\n1234,5;4\n", [3, 4]),
        ('"x", "y"\n"$1.50", "-2"\n"$1,234.50", "4"\n', [2, 3]),
        ("x\n# From: lab, room 2\n\n Y ,X,\n-2,1.5,\n  \n4,1234.5,\n", [5, 7]),
        ("x,y\n1.5,-2,\n1234.5,4,\n", [2, 3]),
        ("x,y\r\r\n1.5,-2\r\r\n1234.5,4\r\r\n", [3, 5]),
        ('x,junk,junk,y\n1.5,1e999,5" pipe,-2\n1234.5,01/02/2024,?,4\n', [2, 3]),
        (
            {
                "Notes": [["Read me"]],
                "Data": [["Title"], [], [None, "X", "y"], [None, 1.5, -2], [], [None, 1234.5, 4]],
            },
            [4, 6],
        ),
    ],
)
def test_saved_forms_read_alike(read, content, lines):
    expected = pd.DataFrame({"x": [1.5, 1234.5], "y": [-2.0, 4.0]}, pd.Index(lines, name="line"))
    pd.testing.assert_frame_equal(read(content), expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["Größe", "Öl", "€", "°C"])
def test_encodings(read, encoding, name):
    data = f"{name};Ort\n1,5;Zürich\n2;Genève\n".encode(encoding)
    with pytest.warns(UserWarning, match="--encoding") if encoding == "cp1252" else nullcontext():
        table = read(data, {name: "any", "ort": "any"})
    assert table.to_dict("list") == {name: [1.5, 2], "ort": ["Zürich", "Genève"]}


def test_named_encoding(read):
    data = "x,y\n1,Москва\n".encode("cp1251")
    assert read(data, encoding="cp1251").y.tolist() == ["Москва"]
    assert read("x,y\n1,Öl\n".encode("utf-8-sig"), encoding="UTF-8-sig").y.tolist() == ["Öl"]
    for wrong in ("utf-8", "no-such"):
        with pytest.raises(ValueError, match="--encoding"):
            read(data, encoding=wrong)


def test_names(read):
    table = read(
        "Body Mass,cafe\u0301,t,T\n1,2,3,4\n",
        {"body_mass": "any", "café": "any", "T": "any"},
    )
    assert table.to_dict("list") == {"body_mass": [1], "café": [2], "T": [4]}


def test_others(read):
    with pytest.warns(UserWarning, match="Column 1 .* no name"):
        table = read("y\n,Y,g,empty,day\n0,1,y,,2024-01-31\n1,2,n,,\n", {"y": "number"}, others=True)
    assert list(table) == ["y", "g", "day"]
    assert table.g.tolist() == ["y", "n"]
    assert table.day.tolist() == [pd.Timestamp("2024-01-31"), pd.NaT]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n\n", "no rows of data"),
        ("x;yy\n1;2\n", "no column is called 'y'; line 1 has 'x', 'yy'. Did you mean 'yy'"),
        ("x,y,y\n1,2,3\n", "columns 2 and 3 both match 'y'"),
        ("x,y\n1,2\n3,4o\n5,6\n", "line 3, column 'y': '4o' is not a number"),
        ("x,y\n1,oops\n3,4\n", "line 2, column 'y': 'oops' is not a number"),
        ("x,y\n1,2\n3,inf\n", "line 3, column 'y': 'inf' is not a number"),
        ("x,y\n1,2\n3,1e999\n", "line 3, column 'y': .* is not finite"),
        ("x,y\n1,2\n3,4,5\n", "line 3 has 3 cells"),
        ('x,y\n1,2\n3,"4\n5,6\n', "line 3 opens a quote"),
        ('x,y\n1,"2\n' + "3,4\n" * 40_000, "line 2 opens a quote .* huge cell"),
        ("x;y\n1;2,5\n2;3.5\n3;4,5\n", "line 3, column 'y': '3.5' .* --decimal"),
        ('x,y\n1,"1,234"\n', "line 2, column 'y': '1,234' .* --decimal"),
        ("x;y\n1;1.234\n", "--decimal"),
        ('x,y,tags\n1,1.234,"1,2"\n2,2.345,3\n3,3.456,4\n', "--decimal"),
        ("x,y\n1,5%\n2,0.3\n", "line 3.* one unit"),
        ("x,y\n1,$5\n2,€3\n", "line 3.* one unit"),
        ("x,y\n1,01/02/2024\n", "line 2, column 'y': '01/02/2024' .* --dates"),
        ("x,y\n1,13/02/2024\n2,02/13/2024\n", "line 3.* one order"),
        ("x,y\n1,2024-01-31\n2,2024-02-30\n", "line 3.* not a valid date"),
        ("x,y\n1,2024-01-31\n2,today\n", "line 3.* not a date"),
        ("x,y\n1,2024-01-31 10:00+01:00\n2,2024-01-31 10:00\n", "line 3.* offset"),
        ("x,y\n1,99999999999 days\n", "line 2.* too long a time"),
        ("x,y\n1,2023-02-01\n2,25/01/2023\n", "line 2.* day and month swapped.* line 3"),
        ("x,y\n1,2\n".encode("utf-16-le"), "--encoding"),
        (b"\xd0\xcf\x11\xe0 an old workbook", "save it as xlsx or CSV"),
        (b"PK\x03\x04 cut short", "not a readable workbook"),
        ({"A": [["x", "y"], [1, 2]], "B": [["x", "y"], [3, 4]]}, "--sheet"),
        ({"A": [["x", "y"], [1.5, "1,234"]]}, "--decimal"),
        ({"A": [["x", "y"], [1, 1], [2, True], [3, 2]]}, "line 3.* 'TRUE' is not a number"),
        ({"A": [["x", "y"], [1, 1.5], [2, dt.date(2024, 5, 1)], [3, 2]]}, "line 3.* not a number"),
    ],
    ids=lambda value: ascii(value)[:40],
)
@pytest.mark.filterwarnings("ignore:.*(runs on|does not have)")
def test_faults_get_one_line(read, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(content)
    assert "\n" not in str(caught.value)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="no such file"):
        read_file(tmp_path / "absent.csv", XY, options=PLAIN)
    with pytest.raises(OSError, match="folder"):
        read_file(tmp_path, XY, options=PLAIN)


@pytest.mark.parametrize("cell", ["4o", "1.2.3", "inf"])
def test_typo_far_down_is_named(read, cell):
    rows = [f"{i},{i}.5" for i in range(30_000)]
    rows[25_001] = f"1,{cell}"
    with pytest.raises(ValueError, match="line 25003, column 'y'"):
        read("\n".join(["x,y", *rows]))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('x,y\n1,"1,234"\n', {"decimal": "point"}, [1234]),
        ('x,y\n1,"1,234"\n', {"decimal": "comma"}, [1.234]),
        ("x,y\n1,1.234\n", {}, [1.234]),
        ('x,y\n1,"12,34,567.5"\n', {}, [1234567.5]),
        ("x,y\n1,12.5%\n", {}, [0.125]),
        ("x,y\n1,NA\n2,.\n3,#DIV/0!\n4,Null\n5,\n6,7\n", {}, [NAN] * 5 + [7]),
        ("x,y\n1,TRUE\n2,False\n3,\n", {}, [1, 0, NAN]),
        ("x,y\n1,007.5\n2,0.25\n", {"decimal": "point"}, [7.5, 0.25]),
        ({"A": [["x", "y"], [1, 2]], "B": [["x", "y"], [3, 4]]}, {"sheet": "b"}, [4]),
    ],
)
def test_numbers(read, content, options, expected):
    assert_array_equal(read(content, **options).y, expected)


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        *[
            (day, {}, "2024-01-31")
            for day in ("2024-1-31", "2024/01/31", "31.01.2024", "1/31/2024", "20240131")
        ],
        *[(day, {}, "2024-01-31") for day in ("31 Jan 2024", "31-JAN-2024", "January 31st, 2024")],
        ("Jan 2024", {}, "2024-01-01"),
        ("2024-03", {}, "2024-03-01"),
        ("01/02/2024", {"dates": "dmy"}, "2024-02-01"),
        ("01/02/2024", {"dates": "mdy"}, "2024-01-02"),
        ("1/31/2024 1:05 PM", {}, "2024-01-31 13:05"),
        ("31/1/2024 9:05", {}, "2024-01-31 09:05"),
        ("2024-01-31T00:30:00+01:00", {}, "2024-01-30 23:30Z"),
        ("2024-01-31T00:30:00.25Z", {}, "2024-01-31 00:30:00.25Z"),
    ],
)
def test_dates(read, cell, options, expected):
    assert read(f"x;y\n1;{cell}\n", {"y": "date"}, **options).y.tolist() == [pd.Timestamp(expected)]


def test_dates_that_need_context(read):
    stored = [dt.date(2024, 2, 1), dt.datetime(2024, 2, 1, 6)]
    assert read({"A": [["x", "y"], stored]}).iloc[0].tolist() == list(map(pd.Timestamp, stored))
    with pytest.warns(UserWarning, match="two-digit year"):
        assert read("x,y\n31-Jan-24,31/01/24\n").iloc[0].tolist() == [pd.Timestamp("2024-01-31")] * 2
    with pytest.raises(ValueError, match="day count"):
        read("day\n45294\n", {"day": "date"})
    with pytest.warns(UserWarning, match="read as numbers"):
        read("day\n45294\n", {"day": "any"})


def test_levels(read):
    assert read("x,y\n007,None\n 1.50 ,\n2,low\n", {"x": "text", "y": "any"}).fillna({"y": ""}).to_dict(
        "list"
    ) == {
        "x": ["007", "1.50", "2"],
        "y": ["None", "", "low"],
    }
    assert read({"A": [["x"], [1], [2.5]]}, {"x": "text"}).x.tolist() == ["1", "2.5"]
    with pytest.warns(UserWarning, match="Line 2, column 'y': 'newyork' is read as 'New York'"):
        assert set(read("x,y\n1,newyork\n2,New York\n3,New York\n").y) == {"New York"}
    with pytest.warns(UserWarning, match="read as text"):
        read("x,y\n" + "".join(f"{i},{i} kg\n" for i in range(9)))


def test_single_column_keeps_inner_blank_lines(read):
    table = read("Readings\nvalue\n1,5\n\n2\n\n\n", {"value": "any"})
    assert_array_equal(table.value, [1.5, NAN, 2])
    assert table.index.tolist() == [3, 4, 5]


def test_floats_survive(read):
    values = np.random.default_rng(0).normal(size=(500, 2)) * np.logspace(-30, 30, 500)[:, None]
    table = read(pd.DataFrame(values, columns=["x", "y"]).to_csv(index=False, sep=";", decimal=","))
    assert_array_equal(table, values)


def test_any_text_gives_a_table_or_one_line(read):
    pieces = [
        *',,;\t\n\n\n" #.-%\xa0',
        "1",
        "2.5",
        "1,234",
        "a",
        "x",
        "NA",
        "Total",
        "1/2/2024",
        "2024-01-31",
    ]

    @settings(derandomize=True, max_examples=150, deadline=None, database=None)
    @given(
        st.sampled_from(["x\n", "x,y\n", "y;x;\n", ""]),
        st.lists(st.sampled_from(pieces), max_size=14),
        st.booleans(),
    )
    def check(header, body, others):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            try:
                outcome = read(header + "".join(body), {"x": "any"}, others=others).index.name
            except ValueError as error:
                outcome = str(error)
        assert outcome == "line" or (
            outcome.endswith((".", "?"))
            and "\n" not in outcome
            and ("line" in outcome or "rename" in outcome or "empty" in outcome or "encoding" in outcome)
        )

    check()


def test_levels_merge_across_unicode_forms_and_a_final_full_stop(read):
    with pytest.warns(UserWarning, match="is read as 'south'"):
        table = read("x,y\nsouth,1\nsouth,5\nsouth.,3\nｓｏｕｔｈ,2\n1.5 m,7\n15 m,4\n")
    assert table["x"].tolist() == ["south"] * 4 + ["1.5 m", "15 m"]


@pytest.mark.parametrize(
    ("cells", "message", "expected"),
    [
        (["(2)", "3-", "4"], r"'\(2\)' is read as a negative", [-2, -3, 4]),
        (["1.234", "7"], "'1.234' is read with the decimal mark ','.* --decimal", [1234, 7]),
        (["1", "None", "-"], "'None' is read as missing; write factor", [1, NAN, NAN]),
        (["01/02/2024"], "order dmy.* --dates", [pd.Timestamp("2024-02-01")]),
        (["00060", "00065", "12345"], "leading zero", ["00060", "00065", "12345"]),
        (["01", "99", "100", "A7"], "leading zero", ["01", "99", "100", "A7"]),
        (["1", "05", "3", "12"], "'05' is read as a number.* factor", [1, 5, 3, 12]),
        (['"1"', '"2"'], "stored as text.* factor", [1, 2]),
        (
            ["06:00", "6:00:00 PM", "12:00 am", "36:00:00"],
            "as 0.25 days",
            pd.to_timedelta([6, 18, 0, 36], "h"),
        ),
        (
            ["2 days", "1 days 06:00:00", "-1 days +18:00:00", "-6:00:00"],
            "as 2 days",
            pd.to_timedelta([48, 30, -6, -6], "h"),
        ),
        (["EU", "NA", "AS"], "'NA' is read as a code", ["EU", "NA", "AS"]),
        (["AA", "Aa", "aa", "AA"], "'Aa' is kept apart from 'AA'.* --as-typed", ["AA", "Aa", "aa", "AA"]),
        (["M"] * 20 + ["m"], "'m' is read as 'M'.* --as-typed", ["M"] * 21),
    ],
)
def test_each_guess_is_named(read, cells, message, expected):
    with pytest.warns(UserWarning, match=message):
        table = read("x;day;y\n" + "".join(f"1,5;13/01/2024;{cell}\n" for cell in cells))
    pd.testing.assert_series_equal(table.y.astype(object), pd.Series(expected, table.index, object, "y"))


@pytest.mark.parametrize(
    "levels",
    [
        ["Na", "K", "Ca"],
        ["Null", "Nan", "wild type"],
        ["None", "-", "?"],
        ["1:10", "1:20", "1:40"],
        ["7 days", "14 days", "control"],
        ["partial", "total"] * 6,
    ],
)
def test_real_values_are_levels(read, levels):
    assert (
        read("x,y\n" + "".join(f"{i // 2},{level}\n" for i, level in enumerate(levels))).y.tolist() == levels
    )


def test_a_term_that_needs_numbers_reads_padded_ones(read):
    assert read("x\n01\n12\n", {"x": "quantity"}).x.tolist() == [1, 12]


def test_times_keep_their_offset(read):
    assert read("x,y\n1,2024-01-31 12:00:00+09:00\n").y.dt.hour.tolist() == [12]
    with pytest.warns(UserWarning, match="clock is UTC"):
        assert read("x,y\n1,2024-01-31 12:00+01:00\n2,2024-07-31 12:00+02:00\n").y.dt.hour.tolist() == [
            11,
            10,
        ]


@pytest.mark.parametrize("mark", ".,")
def test_cells_below_the_sampled_rows_count(read, mark):
    top = "x;y\n" + f"1{mark}5;12345\n" * 2000
    with pytest.warns(UserWarning, match="'00060' has a leading zero"):
        assert read(top + "2;00060\n").y.iloc[-1] == "00060"
    with pytest.raises(ValueError, match=r"line 2002.* --decimal"):
        read(top + f"2{'.,'.strip(mark)}25;1\n")


@pytest.mark.parametrize(
    "rows",
    [
        ["AaBb,1", "AABB,2", "aabb,4"],
        ["St.,1", "St,2", "St,4"],
        ["null,1", "NA,2", "wild,4"],
        ["a,1", "b,2", "Total,3"],
        ["a,1", "Note: b,", "c,4"],
        ["-,-", "a,1", "b,2"],
    ],
)
def test_as_typed_undoes_what_each_warning_says(read, rows):
    content = "\n".join(["x,y", *rows])
    with pytest.warns(UserWarning, match="--as-typed"):
        read(content)
    with warnings.catch_warnings(action="ignore"):
        assert read(content, as_typed=True).x.tolist() == [row.split(",")[0] for row in rows]


@pytest.mark.parametrize("cell", ['"a\nb"', '"1 High St, Ely\nCambs, UK"', '"a\r\n\r\nb"'])
def test_a_cell_of_several_lines_is_one_cell(read, cell):
    assert read(f'x,"long\nname",y\n1,{cell},2\n3,c,5\n').to_dict("list") == {"x": [1, 3], "y": [2, 5]}


def test_bounds_are_numbers_with_a_side(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("x;y\n1;<0,5\n2;> 200\n3;<=1,5\n\n4;≤ 3\n5;7\n6;<NA>\n7;≥-2\n", encoding="utf-8")
    with pytest.warns(UserWarning, match="Line 2.* '<0,5' .* 5 of 7 cells .* 3 left and 2 right"):
        found = read_file(path, {"x": "any", "y": "number"}, options=PLAIN, bounded="y")
    assert_array_equal(found.frame.y, [0.5, 200, 1.5, 3, 7, NAN, -2])
    assert found.sides.to_dict() == {2: -1, 3: 1, 4: -1, 6: -1, 7: 0, 8: 0, 9: 1}
    assert not read_file(path, {"x": "number"}, options=PLAIN, bounded="x").sides.any()
    with pytest.raises(ValueError, match="'<0,5' is not a number"):
        read_file(path, {"x": "any", "y": "number"}, options=PLAIN, bounded="x")
    path.write_text("y\n1\n<LOD\n")
    with pytest.raises(ValueError, match="line 3, column 'y': '<LOD' is not a number"):
        read_file(path, {"y": "number"}, options=PLAIN, bounded="y")
