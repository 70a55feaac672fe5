"""Times gateways side by side: each one's own CPU time per request, median of interleaved rounds.

Usage: side_by_side.py [--peers VENV] [--workloads small,agent,stream] [--rounds 3] NAME...
Names: effortgate (from PATH), switchyard, smg, litellm (from VENV), nginx. README.md has the set-up.
The last line is the table as JSON.
"""

import argparse
import contextlib
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

KEY = "sk-local-0123456789abcdef0123456789abcdef"
# No two requests are equal: @N@ counts up, and @C@ cycles through 64 conversations.
WRK = (
    """
local parts = {}
for part in (io.open("body"):read("*a") .. "@"):gmatch("([^@]*)@") do parts[#parts + 1] = part end
local n = os.time() %% 100000 * 10000
request = function()
  n = n + 1
  local out = {}
  for i, p in ipairs(parts) do out[i] = p == "N" and n or p == "C" and n %% 64 or p end
  return wrk.format("POST", nil, {["content-type"]="application/json", authorization="Bearer %s"}, table.concat(out))
end
"""
    % KEY
)


def workloads():
    small = {"model": "gpt-5", "messages": [{"role": "user", "content": "Which city is postcode @N@ in?"}]}
    history = [
        {"role": "system", "content": "You are a coding agent. " * 200},
        {"role": "user", "content": "Fix the failing test in utils@C@.py."},
    ]
    for n in range(50):
        call = {
            "id": f"call_{n}",
            "type": "function",
            "function": {"name": "bash", "arguments": json.dumps({"command": f"sed -n 1,90p f{n}.py"})},
        }
        output = f'def f{n}(x):\n    return {{"k": x + 1}}  # a line of code\n' * 75
        history += [
            {"role": "assistant", "content": "Reading on.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"call_{n}", "content": output},
        ]
    history[-1]["content"] += "@N@"
    tool = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}
    return {
        "small": small,
        "stream": small | {"stream": True},
        "agent": {"model": "gpt-5", "messages": history, "tools": [tool]},
    }


def command(name, port, up, peers):
    """Writes NAME's configuration into the current folder; returns its command and environment."""
    url = f"http://127.0.0.1:{up}/v1"
    if name == "effortgate":
        return ["effortgate", "serve", "--upstream", url, "--port", port], {"EFFORTGATE_DATA_DIR": "data"}
    if name == "smg":
        return [
            peers / "bin/smg",
            "launch",
            "--backend",
            "openai",
            "--host",
            "127.0.0.1",
            "--port",
            port,
            "--prometheus-host",
            "127.0.0.1",
            "--prometheus-port",
            free_port(),
            "--worker-urls",
            url[:-3],
            "--log-level",
            "error",
            "--disable-tokenizer-autoload",
            "--disable-health-check",
            "--history-backend",
            "none",
        ], {}
    if name == "switchyard":
        Path("sy.toml").write_text(
            f'schema_version = 1\n[llm_clients.up]\nformat = "openai_chat"\nbase_url = "{url}"\n'
            'api_key_env = "UP_KEY"\n[targets.t]\nid = "gpt-5-up"\nllm_client = "up"\n'
            '[routes.r]\nid = "gpt-5"\ntype = "passthrough"\ntarget = "t"\n'
        )
        code = (
            f"import time; from switchyard_rust.server import Server; s = Server('sy.toml', {port}); time.sleep(3600)"
        )
        return [peers / "bin/python", "-c", code], {"UP_KEY": KEY, "RUST_LOG": "error"}
    if name == "litellm":
        params = {"model": "openai/gpt-5", "api_base": url, "api_key": KEY}
        Path("ll.yaml").write_text(
            json.dumps(
                {
                    "general_settings": {"master_key": KEY},
                    "model_list": [{"model_name": "gpt-5", "litellm_params": params}],
                }
            )
        )
        local = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "POLICY_TEMPLATES", "BLOG_POSTS", "AUTOROUTER_PRESETS"]
        env = {f"LITELLM_LOCAL_{x}": "True" for x in local} | {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
        return [peers / "bin/litellm", "--config", "ll.yaml", "--host", "127.0.0.1", "--port", port], env
    if name == "nginx":
        Path("nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {} http { access_log off;"
            f"client_body_buffer_size 2m; upstream u {{ server 127.0.0.1:{up}; keepalive 64; }}"
            f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://u; proxy_http_version 1.1;"
            'proxy_set_header Connection ""; proxy_buffering off; } } }'
        )
        return ["nginx", "-p", Path.cwd(), "-c", "nginx.conf"], {}
    raise SystemExit(f"unknown gateway: {name}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as s:
        return s.getsockname()[1]


@contextlib.contextmanager
def running(argv, env, port):
    env = {"PATH": os.environ["PATH"], "HOME": os.getcwd()} | env
    with open(f"{port}.log", "w") as log:
        process = psutil.Popen([str(a) for a in argv], env=env, stdout=log, stderr=log)
    try:
        for _ in range(600):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            if process.poll() is not None:
                raise SystemExit(f"{argv[0]} ended: {Path(f'{port}.log').read_text()[-300:]}")
            time.sleep(0.1)
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for p in [*process.children(recursive=True), process]:
                p.kill()
        process.wait()


def cpu_ms_per_request(process, port, seconds):
    def spent():
        return sum(sum(p.cpu_times()[:2]) for p in [process, *process.children(recursive=True)])

    before = spent()
    out = subprocess.check_output(
        [
            "wrk",
            "-t1",
            "-c32",
            f"-d{seconds}s",
            "--timeout",
            "30s",
            "-s",
            "wrk.lua",
            f"http://127.0.0.1:{port}/v1/chat/completions",
        ],
        text=True,
    )
    time.sleep(1)  # deferred work, such as a ledger's batch, counts too
    if "Non-2xx" in out or "Socket errors" in out:
        raise SystemExit(f"failed requests on port {port}:\n{out}")
    return 1000 * (spent() - before) / max(1, int(re.search(r"(\d+) requests in", out)[1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--peers", type=lambda p: Path(p).absolute())
    parser.add_argument("--workloads", default="small,agent,stream")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5)
    args = parser.parse_args()
    upstream, up, table = Path(__file__).absolute().with_name("fast_upstream.py"), free_port(), {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.ExitStack() as stack:
        Path("wrk.lua").write_text(WRK)
        stack.enter_context(running([sys.executable, upstream, up], {}, up))
        servers = {}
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
