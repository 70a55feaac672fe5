#!/bin/sh
# Installs the agents that tests/agents runs, into the folder given. Needs Node.js 24 and Python on PATH.
set -eu
into=${1:?usage: install.sh FOLDER}
node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' || { echo "The agents need Node.js 24." >&2; exit 1; }
mkdir -p "$into/node/bin" "$into/dsh"
[ -e "$into/node/bin/node" ] || ln -s "$(command -v node)" "$into/node/bin/node"

npm install --prefix "$into" --no-fund --no-audit --save-exact \
    @openai/codex@0.177.4 @anthropic-ai/claude-code@2.1.358 opencode-ai@1.19.5 \
    @qwen-code/qwen-code@0.24.4 @earendil-works/pi-coding-agent@1.11.0

# DeepSeek Harness boots only with these versions of cordis, and npm cannot resolve its peers by itself.
peers=$(printf '@deepseek-ai/dsh-%s@0.1.0-rc.8 ' anonymous-user-id atomic-write bash-local code-runtime compaction fs \
    invariants output-retention sandbox scope session-telemetry session-title-llm shell spill \
    subagent-in-process-driver timeout workflow)
plugins=$(printf '@deepseek-ai/cordis-plugin-%s ' group@1.0.1 hmr@1.0.16 include@1.0.6 loader@1.0.2 timer@1.1.3)
# shellcheck disable=SC2086
npm install --prefix "$into/dsh" --no-fund --no-audit --save-exact --legacy-peer-deps \
    @deepseek-ai/dsh@0.1.0-rc.8 @deepseek-ai/cordis@4.0.1 $plugins $peers

python3 -m venv "$into/py"
"$into/py/bin/pip" install --quiet openai-agents==0.30.0 openai==3.77.0 anthropic==2.25.0
