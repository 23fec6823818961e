"""Work through a stream of batches on all cores, and hand the results back in order.

Each worker is a thread that computes alone. So a core that another program holds slows one worker, where it
would stall all the threads of one operation. The caller reads and writes slices meanwhile.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from ctuq.methods.isolation import single_threaded

Batch = TypeVar("Batch")
Done = TypeVar("Done")


def map_in_order(work: Callable[[Batch], Done], batches: Iterator[Batch], workers: int) -> Iterator[Done]:
    """Yield `work` of each batch. With no `workers`, the caller's thread does it all."""
    if not workers:
        yield from map(work, batches)
        return
    pool, running = ThreadPoolExecutor(workers), deque[Future[Done]]()
    try:
        while True:
            # Making the batches computes too, and the other cores are the workers'.
            with single_threaded():
                for batch in islice(batches, workers + 1 - len(running)):
                    running.append(pool.submit(single_threaded()(work), batch))
            if not running:
                return
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
