#!/bin/sh
# Runs the real agents in a network namespace that has only loopback: run.sh PYTHON FOLDER [pytest options].
set -eu
python=${1:?usage: run.sh PYTHON FOLDER}
EFFORTGATE_TEST_AGENTS=$(realpath "${2:?usage: run.sh PYTHON FOLDER}")
export EFFORTGATE_TEST_AGENTS
shift 2
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh \
    "$python" -m pytest -m external "$(dirname "$0")" "$@"
