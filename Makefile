VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv

.PHONY: demo test lint docs

demo: $(VENV)/.installed
	$(VENV)/bin/indzoo demo --out demo

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest -n 2 --dist loadfile

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

docs: $(VENV)/.installed-dev
	$(VENV)/bin/mkdocs build --strict --quiet

# The interpreter is run, not just looked up: pyenv has a command for versions that it lacks.
$(VENV)/bin/python$(VERSION):
	@if $(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null; then \
		$(PYTHON) -m venv --clear $(VENV); \
	elif command -v uv >/dev/null; then \
		uv venv --clear --seed --python $(VERSION) $(VENV); \
	else \
		echo "indzoo needs Python $(VERSION): install it from python.org, or install uv, which then fetches it." >&2; \
		exit 1; \
	fi

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/python$(VERSION)
	$(VENV)/bin/python -m pip install -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/bin/python$(VERSION)
	$(VENV)/bin/python -m pip install -e ".[dev]"
	touch $@
