# `make demo` and `make test` each set up what they need, in .venv.
PYTHON ?= python3
SHELL := bash
.SHELLFLAGS := -o pipefail -ec
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test lint

demo: .venv/train
	rm -rf demo
	mkdir demo
	cp examples/sample/{crawl.tsv,dev.tsv,test.fr,test.en} demo
	cd demo; cat crawl.tsv | mtkit clean | mtkit langid fr en | mtkit ratio-filter | mtkit dedup > train.tsv
	cd demo; mtkit train fr en train.tsv --dev dev.tsv -o model --steps 150
	cd demo; mtkit translate model < test.fr | mtkit score test.en

test: lint
	mtkit backend install fairseq
	mtkit backend install opennmt
	pytest -n auto --maxprocesses 4 --dist loadfile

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
