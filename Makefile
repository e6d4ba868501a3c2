PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
IN_PARALLEL := --numprocesses 2 --dist loadgroup --no-loadscope-reorder

.PHONY: run test soak test-hadoop test-mariadb e2e quick differential lint format generate bench constraints

run: $(READY)  ## Run the example
	$(BIN)/envelope run examples/orders

test: lint  ## What CI runs, against real Spark, kube-apiserver and data stores
	$(BIN)/python tests/support/tools.py
	@# Where PYTHONDONTWRITEBYTECODE is set, each of the tests' processes would compile the source anew.
	$(BIN)/python -m compileall -q spark_app operator tests/support
	$(BIN)/pytest $(IN_PARALLEL)

soak: $(READY)  ## The long forms of the tests that kill processes or generate cases
	$(BIN)/python tests/support/tools.py
	$(BIN)/pytest $(IN_PARALLEL) -m soak

test-hadoop: $(READY)  ## Against a real KDC, HDFS, Kudu, HBase and ZooKeeper
	$(BIN)/python tests/support/tools.py hbase
	$(BIN)/pytest -m hadoop tests/hadoop

test-mariadb: $(READY)  ## The tests of MySQL against MariaDB, whose server must be installed
	$(BIN)/python tests/support/tools.py
	TEST_MARIADB=1 $(BIN)/pytest -k mysql -m "not hadoop and not e2e"

e2e: $(READY)  ## Both images and the chart on a real node, as root
	$(BIN)/python tests/support/tools.py
	tests/e2e/run.sh

quick: lint  ## The tests that need neither Java nor a cluster
	$(BIN)/pytest -q -m "not spark and not cluster and not e2e and not hadoop and not soak and not differential"

differential: $(READY)  ## Long rounds of generated expressions, query shapes and files on both runtimes
	PYTHONPATH=tests $(BIN)/python -m support.differential 20000 $(SEED)
	PYTHONPATH=tests $(BIN)/python -m support.query_shapes 20000 3000 $(SEED)
	PYTHONPATH=tests $(BIN)/python -m support.file_cases 3000 $(SEED)
	$(BIN)/pytest -m differential

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

generate: $(READY)  ## The files that follow from the models
	$(BIN)/envelope-operator crds crds
	$(BIN)/envelope-operator crds charts/envelope-operator/definitions
	$(BIN)/python -m envelope_engine.spec.reference > docs/reference.md
	$(BIN)/python -m envelope_engine.runtime.native.sql.listing > docs/native-functions.md
	$(BIN)/envelope schema manifest > schemas/manifest.json
	$(BIN)/envelope schema test > schemas/test.json

bench: $(READY)  ## Timings against hand-written PySpark
	$(BIN)/python benchmarks/run.py

constraints: $(READY)  ## Pin what is installed
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; pass PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[azure,gcs,openlineage,protoc]' --group dev
	touch $@
