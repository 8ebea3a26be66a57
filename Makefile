# Each target sets up what it needs in this folder, from Python and make alone.

PYTHON ?= python3
SEED ?= 1
FUZZ_SECONDS ?= 600
FUZZ_TARGETS := $(addprefix fuzz-,frames blocks operations snapshots packs \
	actions support evidence sealed_files proofs stored_rows)

UV := .bootstrap/bin/uv
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
	--constraint constraints.txt --override overrides.txt --editable
REQUIREMENTS := pyproject.toml constraints.txt overrides.txt

.PHONY: demo test lint soak soak-sim soak-docker soak-tests fuzz fuzz-api fuzz-agent $(FUZZ_TARGETS) bench install token
.DELETE_ON_ERROR:

demo: install
	@$(BIN)/refundnet demo

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest -n 3 -m "not long" $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make -j soak` runs them side by side.
soak: soak-sim soak-docker soak-tests

soak-sim: install
	$(BIN)/refundnet testnet sim --seed $(SEED) --runs 1000 --jobs 2 --soak

soak-docker: install
	$(BIN)/refundnet testnet chaos --seed $(SEED) --duration 20m --docker

soak-tests: .venv/installed-dev
	$(BIN)/pytest -m long

bench: install
	$(BIN)/refundnet testnet bench

# `make -j fuzz` runs them side by side. What they find is in .fuzz/.
fuzz: $(FUZZ_TARGETS) fuzz-api fuzz-agent

$(FUZZ_TARGETS): .venv/installed-fuzz
	$(BIN)/python -m tests.fuzz.decoders $(@:fuzz-%=%) $(FUZZ_SECONDS)

fuzz-api: .venv/installed-fuzz
	$(BIN)/python -m tests.fuzz.api 100

fuzz-agent: .venv/installed-fuzz
	$(BIN)/python -m tests.fuzz.agent 100

# Compiles the local chain's test token. The result is committed, so only a change to the token needs this.
# Vyper needs an older cbor2 than libp2p does, and so has an environment of its own.
token: | $(UV) .venv/pyvenv.cfg
	cd testnet/refundnet_testnet/rails && $(CURDIR)/$(UV) tool run --quiet --isolated --python $(CURDIR)/$(BIN)/python \
		vyper==0.4.3 -f bytecode -o token.bin token.vy

# Only uv can override libp2p's pin of fastecdsa, which needs a compiler. The second way to get uv is for
# Debian's and Ubuntu's Python, which may come with pip but unable to put it in a new environment.
$(UV):
	@echo "Setting up the Python environment. This happens once."
	@$(PYTHON) -m venv .bootstrap >/dev/null 2>&1 && .bootstrap/bin/python -m pip install --quiet --constraint constraints.txt uv \
		|| $(PYTHON) -m pip install --quiet --constraint constraints.txt --upgrade --target .bootstrap uv \
		|| { echo "error: $(PYTHON) could not install uv; it needs venv or pip (Debian: python3-venv), and PyPI" >&2; exit 1; }

# Where PYTHON is outside 3.11 to 3.13, uv finds or fetches 3.13.
.venv/pyvenv.cfg: | $(UV)
	@$(UV) venv --quiet --allow-existing .venv --python \
		"$$($(PYTHON) -c 'import sys; print(sys.executable if (3, 11) <= sys.version_info < (3, 14) else 3.13)')"

.venv/installed: $(REQUIREMENTS) .venv/pyvenv.cfg | $(UV)
	@$(INSTALL) .
	@touch $@

.venv/installed-dev: $(REQUIREMENTS) .venv/pyvenv.cfg | $(UV)
	@$(INSTALL) '.[dev,mcp,x402,evm,stripe,chain]'
	@touch $@ .venv/installed

.venv/installed-fuzz: .venv/installed-dev
	@$(INSTALL) '.[dev,mcp,x402,evm,stripe,chain,fuzz]'
	@touch $@
