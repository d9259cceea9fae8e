"""An event loop in which nothing takes real time, and nothing depends on a thread's luck."""

import asyncio
import selectors
import threading
from unittest import mock

from legato.storage.workers import Workers


class Stuck(Exception):
    pass


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, rng):
        self.rng, self.now, self.turns, self.alarms = rng, 0.0, 0, {}
        selector = selectors.DefaultSelector()
        selector.select = self._pass_time
        super().__init__(selector)

    def time(self):
        return self.now

    def _pass_time(self, timeout):
        if timeout is None:
            raise Stuck("every task waits, and nothing will wake one")
        self.now += timeout
        self.turns += 1
        for alarm in self.alarms.pop(self.turns, ()):
            self.call_soon(alarm)
        return []

    def after_turns(self, count, alarm):
        """Call `alarm` between two awaits, wherever the tasks then are."""
        self.alarms.setdefault(self.turns + count, []).append(alarm)

    def run_forever(self):
        real_add, own_thread = Workers.add, threading.get_ident()

        def add(workers, job):
            """The run log writes from a thread of its own, in real time."""
            return self._run_storage_job(job) if threading.get_ident() == own_thread else real_add(workers, job)

        with mock.patch.object(Workers, "add", add):
            super().run_forever()

    def _run_storage_job(self, job):
        def work():
            job.run()
            job.report()

        self.call_later(self.rng.random() / 100, work)

    def run_in_executor(self, executor, function, *arguments):
        """As in a thread, the work is done even if nobody waits for it any more."""
        future = self.create_future()

        def work():
            try:
                outcome = future.set_result, function(*arguments)
            except Exception as error:
                outcome = future.set_exception, error
            if not future.done():
                outcome[0](outcome[1])

        self.call_later(self.rng.random() / 100, work)
        return future
