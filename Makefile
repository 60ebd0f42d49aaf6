PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
COMPILED := $(VENV)-compiled
PHOENIX := $(abspath $(VENV)-phoenix)
# Phoenix's gRPC port binds every interface, so it gets a network of its own.
ON_LOOPBACK := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' -
PACKAGES := app collector estimators events exporters monitor workbench
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --config-settings editable_mode=strict
# A strict editable install links each file, so it is redone when a folder gains or loses one.
SOURCES := pyproject.toml constraints.txt $(shell find $(PACKAGES) -type d -not -name __pycache__)

.PHONY: demo test test-compiled test-kafka test-faults fuzz kafka-jars test-peers test-instrumentors check format bench

demo: $(VENV)/runtime
	$(BIN)/pickwatch demo

test: $(VENV)/dev
	$(BIN)/pytest -n 2 --dist worksteal -m "not peers"

# The same tests on what `pip install .` gives. Needs a C compiler.
test-compiled: $(COMPILED)/installed
	$(COMPILED)/bin/pytest -n 2 --dist worksteal -m "not peers or packaging"

# Needs `prometheus` on the PATH.
test-peers: $(VENV)/dev
	$(BIN)/pytest -m peers tests/peers

# Needs `node` and `npm` on the PATH. The libraries under test get an environment of their own.
test-instrumentors: $(VENV)-instrumentors/installed
	$(VENV)-instrumentors/bin/pytest -m peers tests/instrumentors

$(VENV)-instrumentors/installed: $(SOURCES) tests/instrumentors/requirements.txt tests/instrumentors/package.json
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --config-settings editable_mode=strict --editable .
	$(@D)/bin/pip install --quiet --requirement tests/instrumentors/requirements.txt
	cd tests/instrumentors && npm install --silent --ignore-scripts --no-audit --no-fund --no-package-lock
	@touch $@

.PHONY: deploy-files test-deploy test-collector test-image
OTELCOL := build/peers/otelcol/otelcol

# Rewrites the alert rules and the dashboard from their sources. Needs `jsonnet`.
deploy-files: $(VENV)/deploy
	$(BIN)/python deploy/grafana/dashboard.py > deploy/grafana/dashboards/pickwatch.json
	jsonnet --string --multi deploy deploy/mixin/files.jsonnet

# Needs `go`, and what .ci/install-deploy-peers installs.
test-deploy: $(VENV)/deploy
	$(BIN)/pytest -n 2 --dist loadfile -m peers tests/deploy --ignore tests/deploy/slow

test-collector: $(VENV)/dev $(OTELCOL) kafka-jars
	$(BIN)/pytest -m peers tests/deploy/slow/test_collector.py

# Needs root, `buildah` and `debootstrap`.
test-image: $(VENV)/dev
	$(BIN)/pytest -m peers tests/deploy/slow/test_image.py

$(OTELCOL): deploy/collector/builder.yaml
	mkdir -p $(@D)
	go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config $<

$(VENV)/deploy: $(VENV)/dev
	$(INSTALL) --editable ".[deploy]"
	@touch $@

# Needs `java` and `mvn` on the PATH.
test-kafka: $(VENV)/dev kafka-jars
	$(BIN)/pytest -m peers tests/kafka tests/released

# The fault runs at full size, which take about ten minutes.
test-faults: $(VENV)/dev kafka-jars
	FAULT_DECISIONS=1000000 FAULT_KILLS=50 $(BIN)/pytest tests/app/test_kills.py tests/kafka/test_faults.py

# Inputs that fail are saved under build/.
fuzz: $(VENV)/dev
	$(BIN)/pip install --quiet atheris
	PYTHONPATH=tests $(BIN)/python tests/fuzz/fuzz.py -max_total_time=300 -rss_limit_mb=1024 -timeout=10 -artifact_prefix=build/

kafka-jars: .kafka/fetched

.kafka/fetched: tests/kafka/pom.xml
	rm -rf .kafka
	mvn --quiet --batch-mode --file $< dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/.kafka
	@touch $@

check: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Needs `go`, `java`, `mvn`, and what test-compiled and test-phoenix need. It takes about an hour.
bench: $(COMPILED)/installed $(PHOENIX)/installed build/peers/counting/otelcol kafka-jars
	$(COMPILED)/bin/pip install --quiet --constraint constraints.txt rotel
	$(COMPILED)/bin/python benchmarks/ingest.py
	$(COMPILED)/bin/python benchmarks/ingest.py --cases 0 5 --subjects memory bare rotel
	$(ON_LOOPBACK) $(COMPILED)/bin/python benchmarks/ingest.py --cases 0 --spans 5000 --subjects durable phoenix
	$(COMPILED)/bin/python benchmarks/workers.py
	$(COMPILED)/bin/python benchmarks/costs.py
	$(COMPILED)/bin/python benchmarks/reads.py
	$(COMPILED)/bin/python benchmarks/cluster.py
	$(COMPILED)/bin/python benchmarks/files.py 1000000
	$(COMPILED)/bin/python benchmarks/commands.py
	$(COMPILED)/bin/python benchmarks/calls.py
	$(COMPILED)/bin/python benchmarks/shadow_workers.py

build/peers/counting/otelcol: benchmarks/peers/builder.yaml
	mkdir -p $(@D)
	go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config $<

$(BIN)/pip:
	@echo "Making a Python environment in $(VENV)."
	$(PYTHON) -m venv $(VENV)

$(VENV)/runtime: $(SOURCES) | $(BIN)/pip
	@echo "Installing pickwatch and its libraries into $(VENV). The first time, that takes about a minute."
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/dev: $(SOURCES) | $(BIN)/pip
	$(INSTALL) --editable ".[dev]"
	@touch $@ $(VENV)/runtime

$(COMPILED)/installed: pyproject.toml setup.py constraints.txt $(shell find $(PACKAGES) -not -path '*__pycache__*')
	$(PYTHON) -m venv $(COMPILED)
	rm -rf $(COMPILED)/source && mkdir $(COMPILED)/source
	cp -R $(PACKAGES) pyproject.toml setup.py README.md LICENSE $(COMPILED)/source
	$(COMPILED)/bin/pip install --quiet --constraint constraints.txt "$(COMPILED)/source[dev]"
	@touch $@

.PHONY: test-phoenix

# Needs `unshare` and `ip`.
test-phoenix: $(VENV)/dev $(PHOENIX)/installed
	PHOENIX_COMMAND=$(PHOENIX)/bin/phoenix $(ON_LOOPBACK) $(BIN)/pytest -m peers tests/phoenix

$(PHOENIX)/installed: tests/phoenix/requirements.txt
	$(PYTHON) -m venv $(PHOENIX)
	$(PHOENIX)/bin/pip install --quiet uv==0.14.0
	$(PHOENIX)/bin/uv pip install --quiet --python $(PHOENIX) --requirement $<
	@touch $@

.PHONY: test-oracles

test-oracles: $(VENV)/oracles
	$(BIN)/pytest -m peers tests/oracles

$(VENV)/oracles: $(VENV)/dev
	$(INSTALL) --editable ".[oracles]"
	@touch $@

.PHONY: test-agent
AGENT := $(VENV)-agent

# Needs what .ci/install-agent-peers installs. The model, 270 MB, goes to Hugging Face's cache.
test-agent: $(AGENT)/installed
	HF_HUB_DISABLE_TELEMETRY=1 LANGSMITH_TRACING=false $(AGENT)/bin/pytest -m peers tests/agent

$(AGENT)/installed: $(SOURCES)
	$(PYTHON) -m venv $(AGENT)
	$(AGENT)/bin/pip install --quiet uv==0.14.0
	$(AGENT)/bin/uv pip install --quiet --python $(AGENT) --constraint constraints.txt \
		--editable ".[agent]" hypothesis playwright pytest
	@touch $@
