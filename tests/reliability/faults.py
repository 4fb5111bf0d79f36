"""Kills and full disks: no pin is lost, no answered call is missing, and the log verifies."""

import json
import os
import random
import resource
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count

from .proxy import PING, Gone, Proxy, call, configure

PROCESSES = 4
RULES = {"rules": [{"match": "t1", "action": "approve"}]}


class Witness:
    """Notes what clients were told, and then looks for it in the state."""

    def __init__(self, program, config):
        self.program, self.config = program, config
        self.listed, self.answered, self.refused = [], [], 0
        self.numbers = count(1)

    def list(self, proxy, name):
        if len(proxy.list().get("result", {}).get("tools", [])) == 3:
            self.listed.append(name)

    def call(self, proxy):
        """Every eighth call is left for a person, which writes to the database."""
        number = next(self.numbers)
        arguments = json.dumps({"number": number, "padding": "a " * (number * 37 % 1500)})
        reply = json.loads(proxy.ask(call(1, arguments.encode(), b"t0" if number % 8 else b"t1")))
        is_answered = "result" in reply and not reply["result"].get("isError")
        if is_answered:
            self.answered.append(number)
        self.refused += not is_answered
        return is_answered

    def command(self, *words):
        ran = subprocess.run([self.program, "--config", self.config, *words], capture_output=True)
        assert ran.returncode == 0, (words, ran.stdout[-2000:], ran.stderr)
        return ran.stdout.decode()

    def check(self, state):
        pins = json.loads((state / "pins.json").read_text())["servers"]
        assert all(len(pins[name]["tools"]) == 3 for name in self.listed)
        records = [json.loads(line) for line in self.command("audit", "--json").splitlines()]
        ended = {record["call"] for record in records if record.get("outcome") == "ok"}
        logged = {record["arguments"]["number"] for record in records if record["id"] in ended}
        assert self.answered and logged >= set(self.answered), set(self.answered) - logged
        with closing(sqlite3.connect(state / "state.db")) as database:
            assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        verified = " ".join(self.command("audit", "verify").split())
        told = f"{3 * len(self.listed)} pins, {len(self.answered)} answered calls"
        return f"{told}, {self.refused} refused. {verified}"


def kills(program, folder, times):
    """Each process pins a server of its own and calls it until it is killed."""
    audit = {"maxBytes": 1 << 20, "keepFiles": 1000}
    witness = Witness(program, configure(folder, policy=RULES, audit=audit))

    def live(number):
        rng = random.Random(number)
        # The clock starts with the process, or with its listing, or with its calls.
        stage, name = number % 4, f"s{number}"
        with Proxy(program, witness.config, name) as proxy, suppress(Gone):
            killer = threading.Timer(rng.uniform(0, 0.02 if stage < 2 else 0.2), proxy.process.kill)
            if stage > 0:
                proxy.ask(PING + b"\n")
            if stage > 1:
                witness.list(proxy, name)
            if stage > 2:
                while witness.call(proxy):
                    pass
            killer.start()
            witness.list(proxy, name)
            while True:
                witness.call(proxy)
        assert proxy.process.returncode == -9

    with ThreadPoolExecutor(PROCESSES) as pool:
        list(pool.map(live, range(times)))
    return witness.check(folder / "state")


def full_disk(program, folder, rounds, disk=None):
    """Fills `disk`, a small file system, or else caps the size of files. Processes that are
    running must refuse and then recover; one that starts meanwhile must not crash."""
    state = (disk or folder) / "state"
    witness = Witness(
        program, configure(folder, state=str(state), policy=RULES, rateLimit={"perMinute": 1e6})
    )
    names = (f"s{number}" for number in count())

    def started(stack):
        name = next(names)
        proxy = stack.enter_context(Proxy(program, witness.config, name))
        witness.list(proxy, name)
        return proxy

    for number in range(rounds):
        with ExitStack() as stack:
            proxies = [started(stack) for _ in range(PROCESSES - 1)]
            cap = (state / "audit.jsonl").stat().st_size + 5000 + 777 * number
            if disk:
                with suppress(OSError), open(disk / "ballast", "wb", buffering=0) as ballast:
                    while ballast.write(bytes(4096)):
                        pass
            for proxy in [] if disk else proxies:
                proxy.cap_file_size(cap)
            outcomes = [witness.call(proxy) for _ in range(16) for proxy in proxies]
            assert not any(outcomes[-3:])
            late = stack.enter_context(
                Proxy(program, witness.config, next(names), file_size=None if disk else cap)
            )
            try:
                assert not witness.call(late)
                proxies.append(late)
            except Gone:
                assert late.process.wait() > 0
            if disk:
                (disk / "ballast").unlink()
            for proxy in proxies:
                proxy.cap_file_size(resource.RLIM_INFINITY)
                assert witness.call(proxy) or witness.call(proxy)
    # Writing to a hole in a mapped file on a full disk would end the process with SIGBUS.
    with open(state / "counters", "rb") as counters:
        assert counters.seek(0, os.SEEK_HOLE) == counters.seek(0, os.SEEK_END)
    return witness.check(state)
