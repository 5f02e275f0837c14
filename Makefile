PYTHON_VERSION := $(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.uv/bin
export UV_COMPILE_BYTECODE ?= 1

.PHONY: install demo test test-quick lint benchmark lock

install: .venv/installed

# uv finds or downloads the interpreter, so any python3 can bootstrap it. A pyenv shim fails where .python-version
# names an interpreter that pyenv lacks, so python3 runs from outside the checkout.
.uv/bin/uv:
	@(cd / && python3 -m venv "$(CURDIR)/.uv") && .uv/bin/python -m pip install --quiet uv \
		|| { echo "Install python3 with its venv module (Debian: python3-venv), then run make again."; exit 1; }

# The environment is rebuilt from nothing, so that it holds the lock's packages and no others.
# --no-deps: the lock is complete, and omits the old torch that retinaface-pytorch pins.
.venv/installed: requirements.lock pyproject.toml .python-version | .uv/bin/uv
	@.uv/bin/uv venv --quiet --clear --no-project --python $(PYTHON_VERSION) .venv \
		|| { echo "Install Python $(PYTHON_VERSION) as python$(PYTHON_VERSION) on PATH, then run make again."; exit 1; }
	.uv/bin/uv pip install --quiet --python .venv --no-deps --requirement requirements.lock
	.uv/bin/uv pip install --quiet --python .venv --no-deps --no-build-isolation --editable .
	touch $@

demo: install
	.venv/bin/fakeradar run

# The tests start hundreds of processes, each of which would compile the package under PYTHONDONTWRITEBYTECODE.
test: install
	.venv/bin/python -m compileall -q components flows
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

test-quick: install
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

benchmark: install
	.venv/bin/python -m benchmarks $(ARGS)

lock: | .uv/bin/uv
	.uv/bin/uv pip compile pyproject.toml --quiet --upgrade --all-extras --universal --python-version $(PYTHON_VERSION) \
		--no-header --no-annotate --output-file requirements.lock
