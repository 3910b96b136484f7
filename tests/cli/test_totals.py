"""Rows of a file that are totals, averages or notes, and true rows that only look like them."""

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("error")

XY = {"x": "any", "y": "any"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("g,x,y\na,1,2\nb,3,5\nTOTAL:,4,7\n", "Line 4 .* total"),
        ("g,x,y\na,1,2\nb,3,5\nTotal 2024,4,7\nAverage,2,3.5\n", "Line 4 .* line 5.* total"),
        ("g,x,y\na,1,2\na Total,1,2\nb,3,5\nb Total,3,5\nGrand Total,4,7\n", "Line 3 .* total"),
        ("x,y\n1,2\n3,5\nSum,7\n", "Line 4 .* total"),
        ("x,y\ns,kg\n1,2\n3,5\n", "Line 2 .* units"),
        ("x,y\n,[kg]\n1,2\n3,5\n", "Line 2 .* units"),
        ("x,y\n-,-\n1,2\n3,5\n", "Line 2 .* units"),
        ("x,y\n1,2\nx,y\n3,5\n", "Line 3 .* header"),
        ("x,y\n1,2\n# paused, then, resumed\n3,5\nSource: lab,\n", "Line 3 .* line 5.* note"),
        ("0,1\nx,y\n1,2\n3,5\n", "Line 1 .* above"),
        ("x,y,z\n1,2,0\n3,5\n", "Line 3 does not have 3 cells"),
        ('x,y,z\n1,2,"a\n7,8,b\n9,9,c"\n3,5,c\n', "Line 2 runs on"),
        ("g,x,y\nTotal,4,7\na,1,2\nb,3,5\n", "Line 2 .* total"),
        ("g,x,y\na,1,2\nb,3,5\nMean,2,3.5\n", "Line 4 .* summary"),
        ("g,x,y\na,1,2\nb,3,5\nTotal,,\n", "Line 4 .* total"),
        ({"A": [["x", "y", None], [1, 2], [3, 5], [None, None, "checked"]]}, "Line 4 .* note"),
        ({"A": [["x", "y"], [1, 2], [3, 5], [], ["Measured in spring"]]}, "Line 5 .* note"),
        ({"A": [["x", "y"], [1, 2], [3, 5], [], ["Total", 7]]}, "Line 5 .* total"),
    ],
)
def test_odd_rows_are_announced(read, content, message):
    with pytest.warns(UserWarning, match=message):
        assert read(content).to_dict("list") == {"x": [1, 3], "y": [2, 5]}


def test_unlabelled_total(read):
    with pytest.warns(UserWarning, match="Line 5 skipped as the total"):
        assert len(read("x,y\n1,2\n3,5\n4,4\n8,11\n")) == 3


@pytest.mark.parametrize(
    "levels",
    [
        ["Poor", "Average", "Good"],
        ["Average", "Poor", "Average"],
        ["Total Recall", "Up", "Jaws"],
        ["total"] * 3,
    ],
)
def test_honest_levels_are_not_totals(read, levels):
    content = "x,y\n" + "".join(f"{level},{i}\n" for i, level in enumerate(levels, 1))
    assert read(content).x.tolist() == levels


def surgeries(seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.permutation(["total"] * 40 + ["partial"] * 60)
    return pd.DataFrame({"surgery": kinds, "x": rng.integers(0, 4, 100), "y": rng.normal(9, 1, 100).round(1)})


@pytest.mark.parametrize("columns", [XY, {"x": "any"}, {"surgery": "any", **XY}])
@pytest.mark.parametrize("label", ["total", "Total"])
def test_a_level_called_total_keeps_its_rows_and_a_true_total_does_not(read, columns, label):
    data = surgeries()
    assert len(read(data.to_csv(index=False), columns)) == 100
    with pytest.warns(UserWarning, match="Line 102 skipped as a total"):
        table = read(data.to_csv(index=False) + f"{label},{data.x.sum()},{data.y.sum():.1f}\n", columns)
    assert table.x.tolist() == data.x.tolist()


@pytest.mark.parametrize("level", ["total", "average"])
def test_rows_that_lie_close_to_the_mean_are_no_summaries(read, level):
    data = surgeries().sort_values("surgery").replace("total", level)
    assert len(read(data.assign(x=data.x + 2020, y=data.y + 5000).to_csv(index=False))) == 100


def test_a_last_total_needs_only_one_sum(read):
    data = surgeries().assign(surgery="a")
    with pytest.warns(UserWarning, match="Line 102 skipped as a total"):
        assert len(read(data.to_csv(index=False) + f"Total,3,{data.y.sum():.1f}\n")) == 100


def test_subtotals_are_told_by_their_sums(read):
    groups = [group for _, group in surgeries().assign(surgery="a").groupby(np.arange(100) // 20)]
    body = "".join(
        f"{g.to_csv(index=False, header=False)}Subtotal,{g.x.sum()},{g.y.sum():.0f}\n" for g in groups
    )
    with pytest.warns(UserWarning, match="Line 22 .and 4 more, up to line 106. skipped"):
        assert len(read(f"g,x,y\n{body}")) == 100


@pytest.mark.parametrize(
    "content",
    [
        "g,x,y\na,1,2\nb,3,5\ntotal,2,4\n",
        "g,x,y\na,1,2\nb,3,5\nAverage,1,4\n",
        "g,x,y\na,1,2\nb,3,5\nTotal Recall,2,4\n",
        "x,y\n1,3\n1,1\n2,4\n4,1\n8,5\n16,9\n",
    ],
)
def test_a_last_row_in_doubt_is_kept_and_named(read, content):
    with pytest.warns(UserWarning, match="is read as data, but may be a total"):
        assert len(read(content)) == content.count("\n") - 1


def test_a_true_total_takes_no_other_row_with_it(read):
    with pytest.warns(UserWarning, match="Line 6 skipped"):
        assert read("g,x,y\nUp,1,2\nTotal Recall,3,5\nAverage,4,4\nJaws,1,1\nTotal,9,12\n").x.tolist() == [
            1,
            3,
            4,
            1,
        ]


def test_a_level_of_the_fit_is_never_a_total(read):
    table = read("g,x\na,1\nb,2\ntotal,3\n", {"g": "text", "x": "number"}, levels={"g": ["a", "b", "total"]})
    assert len(table) == 3


def test_a_lone_label_that_other_rows_have_is_no_note(read):
    assert read("x,y\nType: A,1\nType: A,\n# 2,3\n# 2,\n").x.tolist() == ["Type: A"] * 2 + ["# 2"] * 2


def test_averages_of_each_group_are_named(read):
    rows = ["a,1", "a,2", "a,6", "Average,3", "b,5", "b,9", "Average,7", "c,2", "c,3", "Average,2.5"]
    with pytest.warns(UserWarning, match="may be a total or summary"):
        read("\n".join(["x,y", *rows]))
