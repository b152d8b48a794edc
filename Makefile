# `make demo`, `make test` and `make docs` each set up what they need, in .venv.
PYTHON ?= python3
SHELL := bash
.SHELLFLAGS := -o pipefail -ec
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo docs test test-lowest lint

demo: .venv/train
	rm -rf demo
	mkdir demo
	cp examples/cooking/{crawl.tsv,dev.tsv,test.fr,test.en} demo
	cd demo; cat crawl.tsv | mtkit clean | mtkit langid fr en | mtkit ratio-filter | mtkit dedup > train.tsv
	cd demo; mtkit train fr en train.tsv --dev dev.tsv -o model --minutes 1
	cd demo; mtkit translate model test.fr -o output.en
	cd demo; paste test.fr output.en | sed -n 1,2p
	cd demo; mtkit score test.en output.en

docs: .venv/docs/installed
	.venv/docs/bin/mkdocs build --strict
	@echo "To read and search the manual, run .venv/docs/bin/mkdocs serve"

test: lint
	mtkit backend install fairseq
	mtkit backend install opennmt
	python -m compileall -q mtkit  # or, under PYTHONDONTWRITEBYTECODE, every command would compile it
	pytest -n auto --maxprocesses 4 --dist loadfile

# The tests again, with the lowest version of each dependency that pyproject.toml allows.
# torch stays at the tested version unless you name another, as in `make test-lowest TORCH=2.3.0`.
# The pretrained extra is left out, because Transformers would raise other packages above their floors.
# The cuda extra is left out, because only a GPU can use it.
LOWEST := .venv/lowest
TORCH ?= 2.13.0
TESTS ?= tests --ignore tests/test_install.py
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/uv pip compile -q --python $(LOWEST)/bin/python --resolution lowest-direct pyproject.toml \
		$(addprefix --extra ,formats vectors export serve tune cluster fasttext remote) -o $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install -q -r $(LOWEST)/pins.txt -e . torch==$(TORCH) pytest pytest-xdist hypothesis subword-nmt
	PATH=$(CURDIR)/$(LOWEST)/bin:$$PATH pytest -n auto --maxprocesses 4 --dist loadfile $(TESTS)

lint: .venv/dev
	ruff check .
	ruff format --check .
	mypy
	lint-imports

.venv/train: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -c requirements-dev.txt -e '.[train]'
	touch $@

.venv/dev: .venv/train
	.venv/bin/pip install -q -r requirements-dev.txt
	.venv/bin/pip install -q --no-deps simuleval==1.1.4  # only its scorers are used
	touch $@

.venv/docs/installed: docs/requirements.txt
	$(PYTHON) -m venv .venv/docs
	.venv/docs/bin/pip install -q -r docs/requirements.txt
	touch $@
