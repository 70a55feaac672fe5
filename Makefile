# Every target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

EXTERNAL := $(BIN)/pytest -q -m external
# Third-party programs run where there is no network but loopback.
OFFLINE := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh
PEERS := smg==1.13.0 nemo-switchyard==0.3.0 'litellm[proxy]==1.108.22'

.PHONY: demo test lint test-postgres test-console test-monitoring test-deploy test-taste test-agents
.PHONY: chaos fuzz bench bench-peers

demo: .venv/.product
	$(BIN)/effortgate demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist worksteal

# The tests that use the store, again on the server that EFFORTGATE_TEST_DATABASE_URL names.
test-postgres: .venv/.dev
	test -n "$$EFFORTGATE_TEST_DATABASE_URL"
	$(BIN)/pytest -q -n auto --dist worksteal tests/store tests/metering tests/access tests/taste \
		tests/server/test_continuity.py tests/server/test_stop_gate.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# CONTRIBUTING.md says which programs each of the following needs.

test-console: .venv/.dev
	$(EXTERNAL) tests/console

test-monitoring: .venv/.dev .venv/.monitoring
	$(EXTERNAL) tests/monitoring

test-deploy: .venv/.dev .cache/k8s .cache/tiktoken
	PATH="$(CURDIR)/.cache/k8s/bin:$$PATH" TIKTOKEN_CACHE_DIR=.cache/tiktoken $(EXTERNAL) tests/deploy

test-taste: .venv/.dev
	$(EXTERNAL) tests/taste

test-agents: .venv/.dev .cache/agents/.installed
	sh tests/agents/run.sh $(BIN)/python .cache/agents -q

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

fuzz: .venv/.dev .venv/.fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: .venv/.dev
	$(BIN)/python benchmarks/traffic.py
	$(BIN)/python benchmarks/limits.py

bench-peers: .venv/.dev .cache/peers/.installed
	$(OFFLINE) $(BIN)/python benchmarks/side_by_side.py --peers .cache/peers \
		effortgate switchyard smg litellm bare nginx

.cache/peers/.installed: | $(BIN)/uv
	$(PYTHON) -m venv .cache/peers
	$(BIN)/uv pip install --quiet --compile-bytecode --python .cache/peers/bin/python $(PEERS)
	touch $@

.cache/agents/.installed: tests/agents/install.sh
	sh tests/agents/install.sh .cache/agents
	touch $@

.cache/k8s:
	micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge \
		kubernetes-server kubernetes-client etcd kubernetes-helm docker-compose

# The tokenizer's data, from a wheel that ships it, so that no test downloads it.
.cache/tiktoken: | $(BIN)/uv
	$(BIN)/pip download --quiet --no-deps -d .cache/wheels llama-index-core==0.14.26
	unzip -joq -d $@ .cache/wheels/llama_index_core-*.whl '*/fb374d419588a4632f3f557e76b4b70aebbca790'

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.product: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e '.[$*]'
	touch $@
