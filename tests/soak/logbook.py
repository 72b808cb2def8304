"""A bounded log that wraps, its writer, and the readers that query it meanwhile."""

import functools
import time

import logs

# More than one list of records, so that a query of them all needs an iterator.
SIZE = 64 << 10
BATCH = 20


class Logbook:
    def __init__(self, subject):
        self._log, self._written = logs.new_log(subject, size=SIZE), 0
        # A log that is still filling up would pass for a leak.
        while self._log.get_n_records() == self._written:
            self.write(500)

    def write(self, count=BATCH):
        logs.write(self._log, *range(self._written, self._written + count))
        self._written += count

    def _read_all(self, tidy, random):
        written = self._written
        records, iterator = self._log.query(logs.TCL, "TRUE")
        assert iterator, f"the log has only {len(records)} records"
        numbers = logs.infos(logs.gather(records, iterator))
        if tidy:
            iterator.destroy()
        # The writer may wrap the log past the reader, so only what it still has must be there.
        oldest = logs.infos(self._log.retrieve(0, 1)[0])[0]
        kept = [number for number in numbers if number >= oldest]
        assert kept == list(range(oldest, numbers[-1] + 1)), f"the log has a gap from {oldest} on: {numbers}"
        assert numbers == sorted(set(numbers)), f"the log repeats or reorders: {numbers}"
        assert numbers[-1] >= written - 1, f"the log ends at {numbers[-1]}, after {written} records"
        assert self._log.get_current_size() <= SIZE
        time.sleep(random.uniform(0.5, 1.5))

    def _read_latest(self, _):
        written = self._written
        latest = range(written - BATCH, written)
        found = logs.found(self._log, f"$info >= {latest.start} and $info < {latest.stop}")
        assert found == list(latest), f"the log has {found} of {latest}"

    def lane(self):
        whole = {f"log: all {tidy=}": functools.partial(self._read_all, tidy) for tidy in (False, True)}
        return whole | {"log: latest": self._read_latest}
