"""Whatever is killed, an acknowledged vector stays, a deleted one stays away, and replicas agree."""

import http.client
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import numpy as np

from support import procfs
from support.indexes import DIMENSION, entries, ids, index_workers, new_index, numbered, random_vectors
from support.waiting import until

ONES = [1] * DIMENSION
SOME = numbered(random_vectors(600))


class Writer:
    """Writes, replaces and deletes ids of its own, one call at a time, until a call breaks off."""

    def __init__(self, index, number):
        self.index, self.number, self.calls = index, number, 0
        # What has been acknowledged, and what there is if the call in flight holds.
        self.acknowledged = self.attempted = {}

    def run(self, ending):
        with suppress(OSError, http.client.HTTPException):
            while not ending.is_set():
                self.change()

    def change(self):
        names = [f"{self.number}-{(3 * self.calls + offset) % 100}" for offset in range(8)]
        if self.calls % 3 == 2:
            self.attempted = {name: it for name, it in self.acknowledged.items() if name not in names[:4]}
            self.index.delete(names[:4])
        else:
            vectors = dict(zip(names, random_vectors(8, [self.number, self.calls]), strict=True))
            self.attempted = self.acknowledged | vectors
            self.index.write(vectors)
        self.acknowledged, self.calls = self.attempted, self.calls + 1

    def settle(self, stored):
        """A call that broke off has had its whole effect, or none."""

        def listed(vectors):
            return {name: it.tolist() for name, it in vectors.items()}

        own = {name: np.float32(it) for name, it in stored.items() if name.startswith(f"{self.number}-")}
        assert listed(own) in [listed(self.acknowledged), listed(self.attempted)]
        self.acknowledged = self.attempted = own


@contextmanager
def writing(writers):
    """Yields a wait for more calls by each."""

    def go_on():
        goals = [(it, it.calls + 4) for it in writers]

        def done():
            return all(it.calls >= goal for it, goal in goals) or any(it.done() for it in runs)

        until(done, "each writer has gone on")

    with ThreadPoolExecutor(len(writers)) as pool:
        ending = Event()
        runs = [pool.submit(it.run, ending) for it in writers]
        try:
            go_on()
            yield go_on
        finally:
            ending.set()
        for run in runs:
            run.result()


def acknowledged(writers):
    return SOME | {name: it for writer in writers for name, it in writer.acknowledged.items()}


def kill(worker):
    os.kill(worker, signal.SIGKILL)
    until(lambda: not procfs.alive(worker), "the worker has ended")


def test_killing_the_gateway_during_writes_loses_none_and_brings_none_back(start_server, database_url):
    server = start_server(database_url=database_url)
    index = new_index(server.tenant(), vectors=SOME)
    writers = [Writer(index, number) for number in range(3)]

    for _ in range(2):
        with writing(writers):
            workers = until(lambda: index_workers(server), "there is a worker")
            server.kill()
        until(lambda workers=workers: not any(map(procfs.alive, workers)), "no worker is left behind")
        server.start()

        stored = index.stored()
        for writer in writers:
            writer.settle(stored)
        index.check_holds(acknowledged(writers))

    assert index.client.billed() == 2


def test_killing_the_worker_during_writes_fails_none_and_brings_none_back(start_server, database_url):
    server = start_server(database_url=database_url)
    index = new_index(server.tenant(), vectors=SOME, max_replicas=1)
    writers = [Writer(index, number) for number in range(3)]
    index.reaches("ready")

    with writing(writers) as go_on:
        # The later ones die about when they load, and the last loads among the changes.
        for _ in range(3):
            kill(until(lambda: index_workers(server), "there is a worker").pop())
        until(lambda: index["replicas"] == 1, "another has loaded")
        go_on()

    assert all(it.attempted is it.acknowledged for it in writers)
    index.check_holds(acknowledged(writers))


def test_a_search_whose_worker_is_killed_is_answered_by_the_next_and_billed_once(start_server):
    tenant = (server := start_server()).tenant()
    index = new_index(tenant, vectors=SOME, max_replicas=1)
    expected = index.search(ONES)
    (tenant.worker,) = index_workers(server)

    with tenant.worker_held():
        sent = [tenant.send("POST", f"{index.path}/search", {"vector": ONES}) for _ in range(5)]
        # A call that visits the database outlasts their way to the worker.
        assert index["replicas"] == 1
        assert not any(it.answered() for it in sent)
        kill(tenant.worker)

    assert [it.reply().expect()["items"] for it in sent] == [expected] * 5
    assert tenant.billed() == 6


def test_a_write_whose_client_hangs_up_reaches_the_replica_if_it_reaches_the_database(tenant):
    index, parts = (
        new_index(tenant, vectors={"first": ONES}),
        [numbered(random_vectors(40, n), 40 * n) for n in range(20)],
    )
    index.reaches("ready")

    for number, part in enumerate(parts):
        pending = tenant.send("POST", f"{index.path}/vectors", entries(part))
        # So that they hang up at different stages of their writes.
        time.sleep(number / 1000)
        pending.connection.close()

    def agree():
        stored = index.stored().keys()
        return len(stored) > 1 and stored == {*ids(index.search(ONES, k=1000))}

    until(agree, "a search finds what is stored")
    assert index["count"] % 40 == 1


def test_writes_reach_both_replicas_which_also_come_back_after_a_restart(start_server):
    tenant = (server := start_server()).tenant()
    index, vectors = new_index(tenant, vectors=SOME, min_replicas=2), dict(SOME)

    def check_each_replica(seed):
        index.reaches("ready", replicas=2)
        index.write(change := numbered(random_vectors(20, seed), 590))
        index.delete([f"v{seed}"])
        vectors.update(change)
        del vectors[f"v{seed}"]
        first, second = index_workers(server)
        for tenant.worker in [first, second]:
            # A search that waits for the frozen one sends the next to the other.
            with ThreadPoolExecutor() as pool, tenant.worker_held():
                checks = [pool.submit(index.check_finds, vectors) for _ in range(2)]
                until(lambda checks=checks: any(it.done() for it in checks), "the other has answered")
            for check in checks:
                check.result()

    check_each_replica(1)
    server.stop()
    server.start()
    check_each_replica(2)

    index.client.patch(index.path, {"min_replicas": 1, "max_replicas": 1}).expect()
    until(lambda: len(index_workers(server)) == 1, "one worker is left")
    index.check_finds(vectors)
