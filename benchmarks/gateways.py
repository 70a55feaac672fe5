"""Starts each gateway before one upstream, with a fresh home and an empty environment, in the current folder."""

import contextlib
import json
import os
import socket
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil
from proxies import EFFORTGATE, free_port

HERE = Path(__file__).absolute().parent
KEY = "sk-local-0123456789abcdef0123456789abcdef"
Command = tuple[Sequence[object], dict[str, str]]


def command(name: str, port: int, up: int, peers: Path) -> Command:
    """Writes NAME's configuration into the current folder; returns its command and environment."""
    url = f"http://127.0.0.1:{up}/v1"
    if name == "effortgate":
        return [EFFORTGATE, "serve", "--upstream", url, "--port", port], {"EFFORTGATE_DATA_DIR": f"data-{port}"}
    if name == "bare":
        return [sys.executable, HERE / "bare_relay.py", port, url], {}
    if name == "smg":
        where = f"--host 127.0.0.1 --port {port} --prometheus-host 127.0.0.1 --prometheus-port {free_port()}"
        lean = "--log-level error --disable-tokenizer-autoload --disable-health-check --history-backend none"
        return [peers / "bin/smg", *f"launch --backend openai --worker-urls {url[:-3]} {where} {lean}".split()], {}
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
            "daemon off; master_process off; user root; pid nginx.pid; error_log stderr; events {}"
            "http { access_log off;"
            + "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
            + f"client_body_buffer_size 2m; upstream u {{ server 127.0.0.1:{up}; keepalive 64; }}"
            f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://u; proxy_http_version 1.1;"
            'proxy_set_header Connection ""; proxy_buffering off; } } }'
        )
        return ["nginx", "-p", Path.cwd(), "-c", "nginx.conf"], {}
    raise SystemExit(f"unknown gateway: {name}")


@contextlib.contextmanager
def running(argv: Sequence[object], env: Mapping[str, str], port: int) -> Iterator[psutil.Popen]:
    env = {"PATH": os.environ["PATH"], "HOME": os.getcwd(), **env}
    with open(f"{port}.log", "w") as log:
        process = psutil.Popen([str(a) for a in argv], env=env, stdout=log, stderr=log)
    try:
        for _ in range(6000):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            if process.poll() is not None:
                raise SystemExit(f"{argv[0]} ended: {Path(f'{port}.log').read_text()[-300:]}")
            time.sleep(0.01)
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for p in [*process.children(recursive=True), process]:
                p.kill()
        process.wait()


@contextlib.contextmanager
def upstream() -> Iterator[int]:
    """Yields its port."""
    port = free_port()
    with running([sys.executable, HERE / "fast_upstream.py", port], {}, port):
        yield port


@contextlib.contextmanager
def effortgate(up: int, **settings: str) -> Iterator[tuple[psutil.Popen, int]]:
    """`settings` are environment variables, without their prefix."""
    port = free_port()
    argv, env = command("effortgate", port, up, HERE)
    with running(argv, env | {f"EFFORTGATE_{name}": value for name, value in settings.items()}, port) as process:
        yield process, port


def cpu_seconds(process: psutil.Process) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in [process, *process.children(recursive=True)])
