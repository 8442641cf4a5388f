import random
import threading
import time

from tests.support import python
from tests.support.stores import documents
from tokenloom.loader.prefetch import prefetched


def test_items_are_made_ahead_while_the_loop_is_busy_and_no_further():
    made, third = [], threading.Event()

    def items():
        for number in range(9):
            made.append(number)
            if number == 2:
                third.set()
            yield number

    batches = prefetched(items(), 2)
    assert next(batches) == 0
    assert third.wait(60)
    assert made == [0, 1, 2]


def test_the_order_holds_however_the_loops_pace_changes():
    rng, seen = random.Random(0), []
    for item in prefetched(iter(range(200)), 3):
        seen.append(item)
        time.sleep(rng.choice([0, 0, 0, 0.002]))
    assert seen == list(range(200))


def test_an_iterator_that_is_left_unfinished_at_exit_is_silent(build):
    program = """if True:
        import os, sys, time, tokenloom
        from concurrent.futures import thread

        # An older module holds it, so it is closed only once the pool's module is taken apart.
        os.batches = iter(tokenloom.Loader(sys.argv[1], 8))
        sys.kept = os, thread
        next(os.batches), time.sleep(0.01), next(os.batches)
    """
    done = python("-c", program, build(documents([8] * 20)).path)
    assert (done.returncode, done.stderr) == (0, "")
