PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := .tools/uv/bin/uv

.PHONY: demo test test-long lint benchmarks lock

demo: $(VENV)/ready
	$(BIN)/isac run queue --initial 60

# Many tests wait, so there are more workers than cores, and idle BLAS threads sleep rather than spin.
test: $(VENV)/ready
	OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -n 3 --dist worksteal -m "not long"

test-long: $(VENV)/ready
	OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -n 3 --dist worksteal -m long

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/ready
	$(BIN)/python -m benchmarks

lock: $(VENV)/ready
	$(UV) pip compile -q pyproject.toml --extra dev --universal --upgrade --python $(BIN)/python \
		--no-header --no-annotate -o requirements.lock

# uv finds the Python that .python-version names, or fetches it.
$(VENV)/ready: .python-version pyproject.toml setup.py requirements.lock | $(UV)
	$(UV) venv -q --clear --seed $(VENV)
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	touch $@

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/python -m pip install -q uv
