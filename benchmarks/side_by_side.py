"""Times gateways side by side: each one's own CPU time per request, median of interleaved rounds.

Usage: side_by_side.py [--peers VENV] [--workloads small,agent,stream] [--rounds 3] NAME...
Names: effortgate, bare, nginx, and from VENV switchyard, smg and litellm. `make bench-peers` sets them up.
The last line is the table as JSON.
"""

import argparse
import contextlib
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import canned
import psutil
from gateways import KEY, command, cpu_seconds, running, upstream
from proxies import free_port

# No two requests are equal: @N@ counts up, and @C@ cycles through 64 conversations.
WRK = """
local parts = {}
for part in (io.open("body"):read("*a") .. "@"):gmatch("([^@]*)@") do parts[#parts + 1] = part end
local n = os.time() % 100000 * 10000
request = function()
  n = n + 1
  local out = {}
  for i, p in ipairs(parts) do out[i] = p == "N" and n or p == "C" and n % 64 or p end
  return wrk.format("POST", nil, {["content-type"]="application/json", authorization="Bearer KEY"}, table.concat(out))
end
""".replace("KEY", KEY)


def workloads() -> dict[str, canned.Json]:
    small = {"model": "gpt-5", "messages": [{"role": "user", "content": "Which city is postcode @N@ in?"}]}
    history = [
        {"role": "system", "content": "You are a coding agent. " * 200},
        {"role": "user", "content": "Fix the failing test in utils@C@.py."},
        *canned.agent_steps("chat", 50),
    ]
    history[-1]["content"] += "@N@"
    return {
        "small": small,
        "stream": small | {"stream": True},
        "agent": {"model": "gpt-5", "messages": history, "tools": [canned.bash_tool("chat")]},
    }


def cpu_ms_per_request(process: psutil.Process, port: int, seconds: int) -> float:
    before = cpu_seconds(process)
    wrk = f"wrk -t1 -c32 -d{seconds}s --timeout 30s -s wrk.lua http://127.0.0.1:{port}/v1/chat/completions"
    out = subprocess.check_output(wrk.split(), text=True)
    time.sleep(1)  # deferred work, such as a ledger's batch, counts too
    if "Non-2xx" in out or "Socket errors" in out:
        raise SystemExit(f"failed requests on port {port}:\n{out}")
    return 1000 * (cpu_seconds(process) - before) / max(1, int(re.search(r"(\d+) requests in", out)[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--peers", type=lambda p: Path(p).absolute())
    parser.add_argument("--workloads", default="small,agent,stream")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5)
    args = parser.parse_args()
    table = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.ExitStack() as stack:
        Path("wrk.lua").write_text(WRK)
        up, servers = stack.enter_context(upstream()), {}
        for name in args.names:
            port = free_port()
            servers[name] = stack.enter_context(running(*command(name, port, up, args.peers), port)), port
        time.sleep(2)
        for load in args.workloads.split(","):
            Path("body").write_text(json.dumps(workloads()[load]))
            rounds = [{n: cpu_ms_per_request(*s, args.seconds) for n, s in servers.items()} for _ in range(args.rounds)]
            table[load] = {n: round(statistics.median(r[n] for r in rounds), 3) for n in servers}
            print(load, "CPU ms per request:", table[load], flush=True)
        table["rss_mb"] = {n: p.memory_info().rss >> 20 for n, (p, _) in servers.items()}
    print(json.dumps(table))


if __name__ == "__main__":
    main()
