PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

# Only a third of the installed modules are ever imported, so each is compiled at its first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint

demo: $(READY)
	$(BIN)/raysynth demo --overwrite

# For use between commits: the core's tests, without Ray, MLflow or the public surveys.
quick: $(READY)
	$(BIN)/ruff check .
	RAYSYNTH_SHARED= $(BIN)/pytest -q -n 2 tests/calibration tests/constraints tests/encoding \
		tests/disclosure/test_policy.py tests/model/test_model.py tests/sampling/test_copies.py \
		tests/survey/test_weights.py tests/io/test_text_files.py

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
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@
