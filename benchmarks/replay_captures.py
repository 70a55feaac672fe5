"""Sends recorded agent requests through the proxy, and checks that it changes only effort, markers and badges.

    python benchmarks/replay_captures.py FOLDER

Each JSON file in FOLDER is a list of `{path, headers, body}`. Exits with 1 if a check fails.
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

import aiohttp
from proxies import conclude, proxy_process

from proxy.simulator import Seen, Simulator

# The recordings' badge, and one that the proxy must strip, as they stand in JSON.
RECORDED_BADGE = json.dumps("\n\n[proxy: effort=low · verified ✓]\u200b \n")[1:-1]
OWN_BADGE = json.dumps("\n\n[effortgate: glm-5.3 · low · 1,204 tokens · 3 steps]")[1:-1]
# A recording with a made-up model is also sent with a real one, so that the proxy has an effort to set.
REAL_MODELS = {"completions": "glm-5.3", "responses": "gpt-6.2-sol", "messages": "claude-opus-4-6"}
EFFORT_FIELDS = {"reasoning": ("effort",), "output_config": ("effort",), "thinking": ("type", "budget_tokens")}
NOT_RESENT = ("host", "content-length", "connection", "accept-encoding")


def without_effort(body: dict) -> dict:
    rest = {}
    for name, value in body.items():
        if name in EFFORT_FIELDS:
            value = {key: inner for key, inner in value.items() if key not in EFFORT_FIELDS[name]}
        elif name in ("input", "messages") and isinstance(value, list):
            value = [_without_level(entry) for entry in value if not _is_marker(entry)]
        # The proxy also asks for streamed usage.
        if value != {} and name not in ("reasoning_effort", "stream_options"):
            rest[name] = value
    return rest


def _without_level(entry: dict) -> dict:
    """Claude Code repeats its effort on a system message."""
    return {name: value for name, value in entry.items() if name != "output_config"}


def _is_marker(entry: dict) -> bool:
    return entry.get("type") == "configuration_update" or ("output_config" in entry and not entry["content"])


async def send(http: aiohttp.ClientSession, sim: Simulator, root: str, request: dict, text: str) -> tuple[int, Seen]:
    headers = {name: value for name, value in request["headers"].items() if name.lower() not in NOT_RESENT}
    sim.requests.clear()
    async with http.post(root + request["path"], data=text, headers=headers) as response:
        await response.read()
    return response.status, [seen for seen in sim.requests if not seen.is_judge][-1]


async def check(http: aiohttp.ClientSession, sim: Simulator, direct: str, proxy: str, requests: list[dict]) -> bool:
    held, efforts = True, []
    for request in requests:
        text = json.dumps(request["body"])
        own_status, own = await send(http, sim, direct, request, text.replace(RECORDED_BADGE, ""))
        status, seen = await send(http, sim, proxy, request, text.replace(RECORDED_BADGE, OWN_BADGE))
        same = json.dumps(without_effort(seen.body)) == json.dumps(without_effort(own.body))
        held &= same and status == 200 and len(sim.requests) == 1
        before = own.effort if own_status == 200 else "refused"
        efforts.append(f"{before}→{seen.effort}" if status == 200 else f"{status} ({seen.error})")
    print(f"  {requests[0]['body']['model']}: {', '.join(efforts)}")
    return held


def with_reasoning(request: dict) -> dict:
    """DeepSeek reasons before every reply and wants it back. The recordings' mock did not always."""
    if request["body"]["model"].startswith("deepseek"):
        for message in request["body"]["messages"]:
            if message["role"] == "assistant":
                message.setdefault("reasoning_content", "Thinking.")
    return request


def with_real_model(request: dict) -> dict:
    model = REAL_MODELS[request["path"].partition("?")[0].rpartition("/")[2]]
    return request | {"body": request["body"] | {"model": model}}


async def run(folder: Path, data_dir: Path) -> dict[str, bool]:
    sim, checks = Simulator(), {}
    async with (
        sim.serve() as upstream,
        proxy_process(upstream, data_dir, {}) as origin,
        aiohttp.ClientSession() as http,
    ):
        for file in sorted(folder.glob("*.json")):
            print(file.stem)
            recorded = list(map(with_reasoning, json.loads(file.read_bytes())))
            made_up = "mock" in recorded[0]["body"]["model"]
            sequences = [recorded, list(map(with_real_model, recorded))] if made_up else [recorded]
            roots = (upstream.removesuffix("/v1"), f"{origin}/auto")
            checks[file.stem] = all([await check(http, sim, *roots, requests) for requests in sequences])
    return checks or {"the folder holds recordings": False}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    with tempfile.TemporaryDirectory() as data_dir:
        conclude(asyncio.run(run(parser.parse_args().folder, Path(data_dir))))


if __name__ == "__main__":
    main()
