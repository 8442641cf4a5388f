"""A long sentence as overlapping windows of whole words, in which each word is labelled once.

With room for eight one-piece words, and the labelled ones in capitals:

    A B C D E F g h
            e f G H I J k l
                    i j K L M N
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate


def windows(sizes: list[int], room: int) -> Iterator[tuple[range, range]]:
    """The words in each window, and those that it labels. No word may be larger than `room`."""
    edges, margin = list(accumulate(sizes, initial=0)), room // 4
    done = 0
    while done < len(sizes):
        start = bisect_left(edges, edges[done] - min(margin, room - sizes[done]))
        stop = bisect_right(edges, edges[start] + room) - 1
        end = (
            stop
            if stop == len(sizes)
            else max(bisect_right(edges, edges[stop] - margin) - 1, done + 1)
        )
        yield range(start, stop), range(done, end)
        done = end
