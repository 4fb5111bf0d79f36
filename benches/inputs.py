"""The calls that `matrix.py` times. The same name gives the same bytes on every machine."""

from __future__ import annotations

import base64
import string
from collections.abc import Callable
from functools import partial
from random import Random

from mock_server import WORDS, Json, encode, sample_text

KB = 1 << 10
MB = 1 << 20
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
FILE_TOOL = {
    "name": "file",
    "inputSchema": {"type": "object", "properties": {"path": {}, "content": {}}},
}
CHINESE = """我们 今天 仓库 订单 已经 发出 客户 要求 下周 送到 价格 比 去年 高 的 了 在 和 会议
讨论 预算 天气 影响 运输 时间 工厂 生产 质量 检查 报告 显示 增长 学校 医院 城市 交通"""
JAPANESE = """今月の 売上は 昨年より 増えました 新しい 店舗を 駅の 近くに 開く 予定です
サーバーの 点検が 終わり お客様から 問い合わせが ありました 会議で 資料を 配ります 在庫が"""
MINIFIED = (
    "function {x}({y},{z}){{return {y}.{a}?{z}[{n}]:void 0}}",
    'var {x}={y}("{a}-{b}"),{z}=!0;',
    "if({x}&&{x}.{a}!=={y}.{b})throw new Error({z}({n}));",
    "for(var {x}=0;{x}<{y}.length;{x}++){z}.push({y}[{x}].{a});",
    '{x}.prototype.{a}{B}=function({y}){{this._{b}={{{a}:{y},type:"{b}"}}}};',
    "{x}=({y}>>>{n}&255)%{z}||/^\\s*{a}\\b/.test({y});",
)

# The method and parameters of a request, and its result.
Call = tuple[str, Json, Json]


def filled(size: int, piece: Callable[[], str]) -> str:
    pieces = []
    while size > 0:
        pieces.append(piece())
        size -= len(pieces[-1].encode())
    return "".join(pieces)


def mixed(size: int, rng: Random) -> str:
    return sample_text(size + rng.randrange(size // 10))[:size]


def with_secrets(size: int, rng: Random) -> str:
    text = mixed(size, rng)
    token = partial(rng.choices, string.ascii_letters + string.digits, k=36)
    pieces = (text[at + 48 : at + 2 * KB] for at in range(0, size, 2 * KB))
    return "".join(f"TOKEN=ghp_{''.join(token())}\n{piece}\n" for piece in pieces)


def east_asian(size: int, rng: Random) -> str:
    def sentence() -> str:
        words = rng.choices(rng.choice([CHINESE, JAPANESE]).split(), k=rng.randrange(4, 14))
        return "".join(words) + rng.choice(["。", "、", "。\n", f"{rng.randrange(500)}件。"])

    return filled(size, sentence)


def minified(size: int, rng: Random) -> str:
    def statement() -> str:
        (x, y, z), (a, b) = rng.choices(string.ascii_letters, k=3), rng.choices(WORDS, k=2)
        return rng.choice(MINIFIED).format(
            x=x, y=y, z=z, a=a, b=b, B=b.title(), n=rng.randrange(99)
        )

    return filled(size, statement)


def read(result: Json) -> Call:
    return "tools/call", {"name": "file", "arguments": {"path": "notes/today.md"}}, result


def text(make: Callable[[int, Random], str], size: int, rng: Random) -> Call:
    return read({"content": [{"type": "text", "text": make(size, rng)}]})


def write(size: int, rng: Random) -> Call:
    arguments = {"path": "notes/today.md", "content": mixed(size, rng)}
    result = {"content": [{"type": "text", "text": "Written."}]}
    return "tools/call", {"name": "file", "arguments": arguments}, result


def rows(rng: Random) -> Call:
    def row(number: int) -> Json:
        a, b, c = rng.choices(WORDS, k=3)
        return {"id": number, "name": f"{a}-{b}", "state": c, "total": rng.randrange(9999) / 4}

    return read({"content": [], "structuredContent": {"rows": list(map(row, range(1000)))}})


def deep(rng: Random) -> Call:
    def tree(depth: int) -> Json:
        return {"kind": rng.choice(WORDS), "children": [tree(depth - 1)] if depth else []}

    return read({"content": [], "structuredContent": {"trees": [tree(100) for _ in range(20)]}})


def image(rng: Random) -> Call:
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + rng.randbytes(MB * 3 // 4)).decode()
    return read({"content": [{"type": "image", "mimeType": "image/png", "data": data}]})


def tools(_: Random) -> Call:
    def tool(number: int) -> Json:
        a, b, *names = Random(number).sample(WORDS, 6)
        fields = {name: {"type": "string", "description": f"The {name} to use."} for name in names}
        return {
            "name": f"list_{a}_{number}",
            "description": f"Lists each {a} of a {b}, newest first. Pass a cursor for more. " * 3,
            "inputSchema": {"type": "object", "properties": fields, "required": names[:2]},
        }

    return "tools/list", {}, {"tools": list(map(tool, range(1000)))}


# Each with how many variants take turns: enough that a processor cannot learn their branches.
INPUTS: dict[str, tuple[Callable[[Random], Call], int]] = {
    "Text, 200 B": (partial(text, mixed, 200), 64),
    "Text, 4 KB": (partial(text, mixed, 4 * KB), 64),
    "Text, 64 KB": (partial(text, mixed, 64 * KB), 16),
    "Text, 1 MB": (partial(text, mixed, MB), 2),
    "A secret in each 2 KB, 64 KB": (partial(text, with_secrets, 64 * KB), 16),
    "Chinese and Japanese, 64 KB": (partial(text, east_asian, 64 * KB), 16),
    "Minified code, 64 KB": (partial(text, minified, 64 * KB), 16),
    "1,000 small rows, 64 KB": (rows, 8),
    "JSON 200 deep, 64 KB": (deep, 8),
    "Base64 image, 1 MB": (image, 2),
    "A request of 64 KB": (partial(write, 64 * KB), 16),
    "A request of 1 MB": (partial(write, MB), 2),
    "A list of 1,000 pinned tools": (tools, 1),
}


def messages(name: str) -> list[bytes]:
    """Requests and their answers in turn. The first pair lists the tools, and is not timed."""
    (make, variants), rng = INPUTS[name], Random(name)
    calls = [make(rng) for _ in range(variants)]
    listing: Call = ("tools/list", {}, {"tools": [FILE_TOOL]})
    lines = []
    for method, params, result in [calls[0] if calls[0][0] == listing[0] else listing, *calls]:
        head = {"jsonrpc": "2.0", "id": 1}
        lines.append(encode(head | {"method": method, "params": params | {"_meta": META}}))
        lines.append(encode(head | {"result": result | {"resultType": "complete"}}))
    return lines
