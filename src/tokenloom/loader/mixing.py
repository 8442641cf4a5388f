"""Which source each row of a mixture comes from.

This is the quota method of apportionment (Balinski and Young): among the sources that may have one
more row without passing their share, take the one whose next row is due soonest. After any number
of rows, every source is within one row of its share.
"""

import math
from collections.abc import Sequence
from fractions import Fraction


def whole_weights(weights: Sequence[float]) -> tuple[int, ...]:
    """The smallest integers in the same ratio, reading 0.1 as a tenth."""
    exact = [Fraction(str(weight)) for weight in weights]
    scale = math.lcm(*(weight.denominator for weight in exact))
    common = math.gcd(*(int(weight * scale) for weight in exact))
    return tuple(int(weight * scale) // common for weight in exact)


def draw(weights: Sequence[int], drawn: Sequence[int], count: int) -> list[int]:
    """The sources of the next `count` rows, after each source has given `drawn` rows."""
    total, given, chosen = sum(weights), list(drawn), []
    for row in range(sum(drawn) + 1, sum(drawn) + count + 1):
        best, best_due, best_weight = -1, 1, 0
        for source, weight in enumerate(weights):
            due = given[source] + 1
            if given[source] * total < weight * row and due * best_weight < best_due * weight:
                best, best_due, best_weight = source, due, weight
        given[best] += 1
        chosen.append(best)
    return chosen
