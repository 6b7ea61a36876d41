"""redis-py's `Lock`, behind the protocol that tests/interop/actor.rs describes."""

from __future__ import annotations

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Event, Thread

from redis import Redis, RedisCluster, Sentinel
from redis.lock import Lock


@cache
def connect(topology: str, url: str) -> Redis | RedisCluster:
    if topology == "single":
        return Redis.from_url(url)
    if topology == "sentinel":
        _, _, hosts, service = url.split("/")
        addresses = [host.split(":") for host in hosts.split(",")]
        primary: Redis = Sentinel([(host, int(port)) for host, port in addresses]).master_for(service)
        return primary
    return RedisCluster.from_url(url)


class Actor:
    def __init__(self, topology: str, url: str, lease_ms: str) -> None:
        self.client = connect(topology, url)
        self.lease = int(lease_ms) / 1000
        self.thread = ThreadPoolExecutor(max_workers=1)
        self.holds: list[tuple[Lock, Event]] = []

    def answer(self, actor: str, verb: str, name: str) -> None:
        try:
            reply = self.unlock() if verb == "unlock" else self.lock(name, wait=verb == "lock")
        except Exception as error:
            reply = f"error {error!r}"
        os.write(sys.stdout.fileno(), f"{actor} {reply}\n".encode())

    def lock(self, name: str, wait: bool) -> str:
        lock = self.client.lock(name, timeout=self.lease, thread_local=False)
        if not lock.acquire(blocking=wait):
            return "busy"
        released = Event()
        Thread(target=self.renew, args=(lock, released)).start()
        self.holds.append((lock, released))
        return "0"

    def renew(self, lock: Lock, released: Event) -> None:
        while not released.wait(self.lease / 3):
            lock.reacquire()

    def unlock(self) -> str:
        lock, released = self.holds.pop()
        released.set()
        lock.release()
        return "0"


def main() -> None:
    actors: dict[str, Actor] = {}
    for line in sys.stdin:
        actor, verb, *args = line.split()
        if verb == "start":
            actors[actor] = Actor(*args)
        elif verb == "stop":
            actors.pop(actor).thread.shutdown(wait=False)
        else:
            _kind, name, _count = args
            actors[actor].thread.submit(actors[actor].answer, actor, verb, name)


if __name__ == "__main__":
    main()
    # Threads that still wait or renew would keep the process alive.
    os._exit(0)
