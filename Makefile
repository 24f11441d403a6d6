PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

BACKBONE ?= blip2
TABLE1_blip2 := table1
TABLE1_clip := table1_clip
TABLE1 := $(if $(DATA),$(TABLE1_$(BACKBONE)),scenes)

.PHONY: demo install test test-slow lint reproduce-table1 bench gpu-check

demo: $(INSTALLED)
	$(BIN)/eigenlens fit --config experiments/scenes_rankvr.yaml --data.noise_ratio 0.2 $(ARGS)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

test: $(INSTALLED)
	$(PYTEST) -m 'not slow'

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# With DATA=DIR: whichever of DIR/cirr, DIR/fashion-iq and DIR/shoes are there. Without: the built-in Scenes.
reproduce-table1: $(INSTALLED)
	$(if $(TABLE1),,$(error BACKBONE must be blip2 or clip))
	$(BIN)/eigenlens table experiments/tables/$(TABLE1).yaml $(if $(DATA),--data "$(DATA)") $(ARGS)

# It needs no network and no data, and writes runs/gpu-check.md.
gpu-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

# DATA=DIR holds flickr8k/ and colourways/. The peers are installed here, on first use.
bench: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks --page docs/benchmarks.md $(if $(DATA),--data "$(DATA)") $(ARGS)
