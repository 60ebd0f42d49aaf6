from pickwatch.workbench.score_table import ScoreTable


def test_each_row_gives_back_its_own_scores_in_their_order():
    added, table = [{"b": 0.1, "a": -1e300}, {}, {"a": 2}], ScoreTable()
    rows = [table.add(scores) for scores in added]
    assert [list(table[row].items()) for row in rows] == [list(scores.items()) for scores in added]
