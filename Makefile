# Every target sets up what it needs. README.md has the two that matter.

PYTHON ?= python3
ENGINE ?= auto
VENV := .venv
KBENCH := $(VENV)/bin/kbench
PACKAGES := $(PYTHON) -I scripts/kbench/host/packages.py

# Users' values reach the shell through the environment, so that they stay text.
export ENGINE KERNEL KERNELS MRT OUT REPEAT ROUTES SIZE SUITE
option = $(if $(value $(2)),$(1) "$$$(2)")
COMMON = --engine "$$ENGINE" $(call option,--repeat,REPEAT) $(call option,--output,OUT)

.PHONY: help bench figures history variants routes module lint test-quick test test-all speed install clean
.PHONY: engine test-packages

help:
	@echo 'make bench     measure and draw       [ROUTES= SUITE= ENGINE= KERNEL= REPEAT= OUT=]'
	@echo 'make figures   redraw results/reference/, with no kernel'
	@echo 'make history   across kernel versions [KERNELS= ROUTES= ENGINE= REPEAT= OUT=]'
	@echo 'make variants  across config options  [KERNEL= ENGINE= REPEAT= OUT=]'
	@echo 'make routes    write the route sets to routes/lists/ [SIZE=]'
	@echo 'make module    build kbench_mod/kbench.ko alone [KDIR=]'
	@echo 'make install   set up $(KBENCH), with what ENGINE needs'
	@echo 'make test      lint and test; test-quick needs no kernel, test-all adds slow checks'
	@echo "make speed     benchmark kbench's own loader and readers [ROUTES= MRT=]"

$(VENV)/.installed: pyproject.toml
	@$(PACKAGES) python
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	@touch $@

$(VENV)/.test-tools: $(VENV)/.installed
	$(VENV)/bin/pip install --quiet --editable '.[test]'
	@touch $@

# First, so that a machine that cannot measure is told before anything is downloaded.
.NOTPARALLEL:
engine:
	@$(PACKAGES) "$$ENGINE"

install: engine $(VENV)/.installed

bench: install
	@$(KBENCH) run --plot $(COMMON) $(call option,--suite,SUITE) \
		$(call option,--routes,ROUTES) $(call option,--kernel,KERNEL)

# The first run gives the report its answer.
REPORTED := levels-ris-2026 full parallel failover-ris-2026 articles articles-ris-2026 profile trees history-uml history-icount

figures: $(VENV)/.installed
	@$(PACKAGES) tree
	@find results/reference -name manifest.json | sort | while read -r manifest; do \
		$(KBENCH) plot "$$(dirname "$$manifest")" || exit; done
	@$(KBENCH) plot $(addprefix results/reference/history-,articles icount) -o results/reference/history/plots
	@$(KBENCH) report $(addprefix results/reference/,$(REPORTED)) >/dev/null
	mv results/reference/$(firstword $(REPORTED))/report.html results/reference/

history: install
	@set -f; $(KBENCH) history $(COMMON) $(call option,--routes,ROUTES) -- $$KERNELS

variants: install
	@$(PACKAGES) icount
	@$(KBENCH) variants $(COMMON) $(call option,--kernel,KERNEL)

routes: $(VENV)/.installed
	@$(KBENCH) routes export routes/lists $(call option,--size,SIZE)

module:
	$(MAKE) -C kbench_mod $(if $(KDIR),KDIR='$(abspath $(KDIR))')

lint: $(VENV)/.test-tools
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check --quiet
	$(VENV)/bin/mypy

test-packages:
	@$(PACKAGES) test

# The tests start Python often, and it starts faster with its bytecode kept.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(VENV)/bin/pytest -q
ON_ALL_CPUS := -n auto --maxprocesses 4 --dist loadgroup

test-quick: $(VENV)/.test-tools
	@$(PACKAGES) test
	$(MAKE) --no-print-directory lint & lint=$$!; \
	$(PYTEST) $(ON_ALL_CPUS) -m 'not kernel and not lengthy' tests/unit tests/project; \
	status=$$?; wait $$lint && exit $$status

# W=1, sparse and checkpatch need a kernel's tree, so tests/project/test_c_style.py runs them.
test: test-packages lint
	$(PYTEST) $(ON_ALL_CPUS) -m 'not slow and not timed'
	$(PYTEST) -m 'not slow and timed'

# Each test that passes is noted, so the same command goes on where it was stopped.
test-all: test-packages lint
	$(PYTEST) --resume $(ON_ALL_CPUS) -m 'not timed'
	$(PYTEST) --resume -m timed

speed: test-packages $(VENV)/.test-tools
	$(VENV)/bin/python -m benchmarks $(call option,--routes,ROUTES) $(call option,--mrt,MRT)

clean:
	rm -rf $(VENV) routes/lists
	cd kbench_mod && rm -f *.ko *.o .*.o *.mod *.mod.c .*.cmd Module.symvers modules.order
