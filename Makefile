# Needs only Python (3.11 to 3.13) and make: every target first makes .venv if it is missing.
PYTHON ?= python3
ENV := .venv/.installed
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: book test lint unit notebooks site chapter chapters lab figures bench

book: $(ENV)
	"$(BIN)/jupyter-book" build . --all --warningiserror --keep-going --quiet

# Two jobs at a time, each printed whole when it ends.
test: $(ENV)
	$(MAKE) --jobs=2 $(if $(filter output-sync,$(.FEATURES)),--output-sync) lint notebooks unit site

lint: $(ENV)
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

unit: $(ENV)
	"$(BIN)/pytest" --ignore=tests/test_site.py

notebooks: $(ENV)
	"$(BIN)/pytest" --nbval book/

site: book
	"$(BIN)/pytest" tests/test_site.py

chapter: $(ENV)
	$(if $(wildcard book/$(NAME).md),,$(error no chapter book/$(NAME).md; try make chapter NAME=channels))
	"$(BIN)/python" book/_tools/execute.py book/$(NAME).md

chapters: $(ENV)
	"$(BIN)/python" book/_tools/execute.py $(wildcard book/*.md)

lab: $(ENV)
	"$(BIN)/jupyter" lab book/welcome.ipynb

figures: $(ENV)
	"$(BIN)/outage-tutorial" reproduce all --out outage_tutorial/experiments/stored --overwrite

bench: $(ENV)
	"$(BIN)/python" benchmarks/interfaces.py
	"$(BIN)/python" benchmarks/speed.py

$(ENV): uv.lock | .uv/bin/uv
	.uv/bin/uv sync --locked --inexact --compile-bytecode \
		--extra book --extra dev --extra jax --extra dask
	touch $@

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv
