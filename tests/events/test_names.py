from itertools import product

from pickwatch.events.names import Spellings, is_spelling_of, plain

NAMES = list(
    map(
        "".join,
        product(("", "shop.", "mcp__a__", "mcp_b_", "a/b:"), ("get_order", "Get-Order", "order", "b")),
    )
)


def test_the_index_finds_the_spellings_that_trying_each_pick_finds():
    for picks in (NAMES, NAMES[4:], NAMES[::3], NAMES[:2]):
        for target in NAMES:
            assert Spellings(picks).of(target) == {
                plain(each) for each in picks if is_spelling_of(target, each)
            }
