"""Intervals and tests that hold however often they are looked at.

Each module's docstring has its proof. Start with `betting`, then `difference` and `disagreements`.

The proofs take each label to enter once, in its final form and at full weight. If a label is corrected, or a
unit's draw passes to another decision, each look is still valid alone, but the bound over all looks is not
proven. The same holds where stretches of time or targets are matched. Matching only ever lowers a label's
weight, so a weighted count varies less than a plain count of its size.

ALLOW needs every check to agree, so more checks cannot make a wrong ALLOW likelier. Any check can block, so
the checks of all a tag's selectors share α/2, by `BLOCK_SHARES` in monitor/verdicts/checks.
"""
