"""Times a function that the Python package guards, beside the bare one, and with a slow Redis."""

import argparse
import asyncio
import multiprocessing
import statistics
import tempfile
import time
from urllib.parse import urlsplit

from callward import Guard

USERS = 20
PROXY_PORT = 16399


def weather(city: str) -> str:
    return f"It is sunny in {city}."


def new_guard(state: str) -> Guard:
    return Guard({"state": state, "rateLimit": {"perMinute": 10**9}})


def added_microseconds(state: str) -> float:
    def each(function: object) -> float:
        assert callable(function)
        started = time.perf_counter()
        for number in range(2000):
            function(f"city {number}")
        return (time.perf_counter() - started) / 2000 * 1e6

    guarded = new_guard(state).wrap_function(weather)
    return statistics.median(each(guarded) - each(weather) for _ in range(15))


def slow_proxy(url: str, delay: float) -> None:
    """Stands before Redis, and holds each reply for `delay` seconds."""

    async def copy(source: asyncio.StreamReader, to: asyncio.StreamWriter, wait: float) -> None:
        while data := await source.read(65536):
            await asyncio.sleep(wait)
            to.write(data)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection(
            urlsplit(url).hostname, urlsplit(url).port
        )
        await asyncio.gather(copy(reader, requests, 0), copy(replies, writer, delay))

    async def listen() -> None:
        await (await asyncio.start_server(serve, "127.0.0.1", PROXY_PORT)).serve_forever()

    asyncio.run(listen())


async def under_load() -> tuple[float, float]:
    """Calls a second to a tool that takes 50 ms, and the loop's longest stall in milliseconds."""
    guard, calls, stall = new_guard(f"redis://127.0.0.1:{PROXY_PORT}"), 0, 0.0

    async def tool(city: str) -> str:
        await asyncio.sleep(0.05)
        return weather(city)

    tools = [guard.wrap_function(tool, principal=f"user{number}") for number in range(USERS)]
    await asyncio.gather(*(each("Oslo") for each in tools))
    end = time.monotonic() + 3

    async def user(number: int) -> None:
        nonlocal calls
        while time.monotonic() < end:
            await tools[number]("Oslo")
            calls += 1

    async def watch() -> None:
        nonlocal stall
        while (before := time.monotonic()) < end:
            await asyncio.sleep(0.001)
            stall = max(stall, time.monotonic() - before - 0.001)

    await asyncio.gather(watch(), *map(user, range(USERS)))
    return calls / 3, stall * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--redis", metavar="URL", help="a Redis that may be written to")
    url = parser.parse_args().redis
    with tempfile.TemporaryDirectory() as folder:
        print(f"added to a call, state in memory: {added_microseconds('memory'):.1f} µs")
        print(f"added to a call, state on disk: {added_microseconds(folder):.1f} µs")
    for delay in (0, 0.005) if url else ():
        proxy = multiprocessing.Process(target=slow_proxy, args=(url, delay), daemon=True)
        proxy.start()
        time.sleep(0.5)
        rate, stall = asyncio.run(under_load())
        proxy.terminate()
        proxy.join()
        print(f"Redis {delay * 1000:.0f} ms away: {rate:.0f} calls a second, stall {stall:.1f} ms")


if __name__ == "__main__":
    main()
