PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test test-checked lint

demo: .venv/installed
	$(BIN)/pomdp-learn learn shuttle --steps 4000

docs: .venv/installed-dev
	$(BIN)/mkdocs build

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto

# Quick tests that between them run the kernels, with bounds checks and at another vector width.
CHECKED := tests/kernels/test_kernels.py::test_the_plan_is_the_same_at_another_vector_width \
	tests/learners/test_conformance.py::test_both_paths_give_one_run_that_beats_chance \
	tests/learners/test_rpr.py::test_value_and_counts_match_enumeration \
	tests/core/test_damage.py::test_an_edited_scout_or_cloned_model_is_refused_or_carries_on \
	tests/inference/test_clones.py tests/planning/test_tabular.py \
	tests/inference/test_hidden_model.py tests/planning/test_solver.py tests/planning/test_values.py tests/running/test_runner.py

test-checked: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 POMDP_LEARN_LANES=8 POMDP_LEARN_DATA= $(BIN)/pytest -q $(CHECKED)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
