PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint

demo: $(READY)
	$(BIN)/raysynth demo --overwrite

# The tests of jobs come first, as they are long. They often wait, hence a third process.
test: $(READY)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
