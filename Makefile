# `make test` installs what it lacks: Python tools and models into ~/.cache, Node packages into
# the folders that use them, and the Debian packages that infra/scripts names through apt-get, which starts no service.

CARGO_TARGET_DIR ?= $(CURDIR)/target
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)
PEER_BENCH_CACHE ?= $(CACHE)/peer-bench
export CARGO_TARGET_DIR PEER_BENCH_CACHE

DEBUG := $(CARGO_TARGET_DIR)/debug/anser
RELEASE := $(CARGO_TARGET_DIR)/release/anser
HOST := $(CARGO_TARGET_DIR)/debug/anser-host
FOR_HOST := --locked --manifest-path provisioner/host/Cargo.toml
TOOLS := infra/scripts/with-tools
POSTGRES := infra/scripts/with-postgres
TRAINING := infra/scripts/with-training
OPERATION := $(patsubst %,tests/test_%.py,backup doctor gateways keyring leaving telemetry tls)
SDK_MYPY := mypy --config-file sdk/python/pyproject.toml --python-executable
SCRIPTS = $(shell grep -rlE '^.(!/usr/bin/env |.shellcheck shell=)bash' .ci infra tests/vfio sdk/python/generate sdk/python/fetch-wheels serving/tensor/fuzz/run) \
	$(wildcard provisioner/src/*.sh tests/support/*.sh infra/package/*/post* infra/package/*/pre*) \
	$(addprefix infra/package/,install set-up-user stop-all)

.PHONY: test lint build engines test-crates test-server test-operation test-schema test-rust-package test-kubernetes build-host test-host test-vm test-vm-contract test-vfio test-stripe test-training test-examples test-frameworks test-drills test-install fuzz package openapi bench bench-operation bench-billing bench-workloads bench-training bench-vms bench-lists bench-index footprint

# One cargo at a time. The suites mostly wait, so two run side by side once everything is built.
test:
	$(MAKE) --jobs=1 lint test-crates test-host engines
	$(MAKE) --jobs=2 --keep-going $(addprefix --assume-old=,build build-host engines) test-server test-kubernetes test-vm test-operation test-schema

lint:
	$(TOOLS) cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo fmt --check --manifest-path provisioner/host/Cargo.toml
	cargo clippy $(FOR_HOST) --all-targets -- --deny warnings
	$(TOOLS) ruff check
	$(TOOLS) ruff format --check
	$(TOOLS) mypy
	for each in examples/*/; do $(TOOLS) mypy --ignore-missing-imports $$each || exit; done
	$(TOOLS) sdk/python/generate --check
	$(TOOLS) sh -c '$(SDK_MYPY) $$TEST_PYTHON sdk/python/src'
	$(TOOLS) $(SDK_MYPY) $(CACHE)/anser-sdk/python-generator/bin/python sdk/python/generator
	$(TOOLS) npm run --silent --prefix sdk/typescript check
	$(TOOLS) npm run --silent --prefix sdk/typescript lint
	$(TOOLS) npm run --silent --prefix gateway/portal lint
	$(TOOLS) npm run --silent --prefix tests/node lint
	$(TOOLS) shellcheck --external-sources $(SCRIPTS)
	cargo fmt --check --manifest-path serving/tensor/fuzz/Cargo.toml
	infra/scripts/check-chart
	infra/scripts/check-compose
	infra/scripts/check-licences

# With the same features as the crates' tests, so that nothing is compiled twice.
build:
	cargo build --locked --workspace --all-targets

test-crates:
	$(POSTGRES) cargo test --locked --workspace

engines: build
	$(DEBUG) runtime
	$(DEBUG) runtime --xgboost
	$(DEBUG) runtime --openvino
	$(DEBUG) runtime --numpy "$$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_python_version())')"

# The real program, called as its users call it. PYTEST_ARGS='-k case_03' picks tests.
test-server: engines
	infra/bench/make-models
	infra/scripts/install-llama
	sdk/python/fetch-wheels
	$(TOOLS) sh -c 'HF_HUB_DISABLE_TELEMETRY=1 $$TEST_PYTHON tests/fetch_models.py'
	ANSER_BIN=$(DEBUG) $(TOOLS) $(POSTGRES) pytest tests $(addprefix --ignore=,$(OPERATION)) $(PYTEST_ARGS)

# The same for an operator's work, with real Redis, S3 and Prometheus.
test-operation: engines
	ANSER_BIN=$(DEBUG) $(TOOLS) $(POSTGRES) pytest $(OPERATION) $(PYTEST_ARGS)

# On the cluster that ANSER_TEST_KUBECONFIG names, or else on one that is started for the run.
test-kubernetes: engines
	ANSER_BIN=$(DEBUG) $(TOOLS) infra/scripts/with-kubernetes $(POSTGRES) pytest tests -m 'kubernetes and not training' $(PYTEST_ARGS)

# Schemathesis makes up addresses too, so it runs where there is only loopback. SCHEMA_EXAMPLES=200 digs deeper.
test-schema: engines
	ANSER_BIN=$(DEBUG) $(TOOLS) infra/scripts/with-loopback pytest tests -m schema $(PYTEST_ARGS)

# Not part of `make test`: it compiles the client's dependencies once more.
test-rust-package: engines
	ANSER_BIN=$(DEBUG) $(TOOLS) pytest tests -m crate

build-host:
	$(TOOLS) cargo build $(FOR_HOST) --all-targets

test-host: build-host
	cargo test $(FOR_HOST)

# On a libvirtd that is started for the run, with emulated guests.
test-vm: engines build-host
	ANSER_BIN=$(DEBUG) ANSER_HOST_BIN=$(HOST) $(TOOLS) infra/scripts/with-hypervisor pytest tests -m vm $(PYTEST_ARGS)

# These two are not part of `make test`, as emulation makes them slow. Jobs and endpoints in VMs, and cloud-init.
test-vm-contract: engines build-host
	ANSER_BIN=$(DEBUG) ANSER_HOST_BIN=$(HOST) $(TOOLS) infra/scripts/with-hypervisor --all-images \
		pytest tests -m libvirt $(PYTEST_ARGS)

# Real passthrough, in an emulated host that has an IOMMU.
test-vfio: engines build-host
	ANSER_BIN=$(DEBUG) ANSER_HOST_BIN=$(HOST) tests/vfio

# Not part of `make test`: it calls Stripe, with the sandbox key in STRIPE_TEST_KEY.
test-stripe:
	cargo test --locked --workspace -- --ignored on_a_stripe_sandbox

# Not part of `make test`: it installs PyTorch, and trains with every recipe and on both drivers.
test-training: engines
	ANSER_BIN=$(DEBUG) $(TOOLS) $(TRAINING) pytest tests -m 'training and not kubernetes' $(PYTEST_ARGS)
	ANSER_BIN=$(DEBUG) $(TOOLS) $(TRAINING) infra/scripts/with-kubernetes pytest tests -m 'training and kubernetes' $(PYTEST_ARGS)

# Not part of `make test`: it installs PyTorch, and downloads the examples' models.
test-examples: engines
	infra/scripts/fetch-examples
	ANSER_BIN=$(DEBUG) $(TOOLS) $(TRAINING) pytest tests -m examples $(PYTEST_ARGS)

# Not part of `make test`: it installs every framework that has a built-in handler, about 6 GB.
test-frameworks: engines
	ANSER_BIN=$(DEBUG) $(TOOLS) infra/scripts/with-frameworks pytest tests -m frameworks $(PYTEST_ARGS)

# Not part of `make test`: each drill takes a minute or so.
test-drills: engines
	ANSER_BIN=$(DEBUG) $(TOOLS) $(POSTGRES) pytest tests -m drill $(PYTEST_ARGS)

# Not part of `make test`: it needs the release build.
test-install: package
	$(TOOLS) infra/scripts/test-install $(PYTEST_ARGS)

# Ten minutes for each decoder.
fuzz:
	serving/tensor/fuzz/run

package:
	cargo build --locked --release
	$(TOOLS) cargo build $(FOR_HOST) --release
	ANSER_BIN=$(RELEASE) ANSER_HOST_BIN=$(RELEASE)-host infra/package/build dist

openapi: build
	$(DEBUG) openapi >sdk/openapi.json
	$(TOOLS) sdk/python/generate
	$(TOOLS) npm run --silent --prefix sdk/typescript generate

bench:
	cargo build --locked --release
	ANSER_BIN=$(RELEASE) infra/bench/all

bench-operation:
	cargo build --locked --release
	for each in soak connections instructions tenants; do ANSER_BIN=$(RELEASE) infra/bench/$$each || exit; done

bench-billing:
	cargo build --locked --release
	ANSER_BIN=$(RELEASE) infra/bench/closing
	ANSER_BIN=$(RELEASE) infra/bench/caps

bench-workloads:
	cargo build --locked --release
	cargo bench --locked -p anser-provisioner
	ANSER_BIN=$(RELEASE) infra/bench/workloads

bench-training:
	cargo build --locked --release
	ANSER_BIN=$(RELEASE) infra/bench/overhead
	infra/bench/sparse

bench-vms:
	cargo build --locked --release
	$(TOOLS) cargo build $(FOR_HOST) --release
	ANSER_BIN=$(RELEASE) ANSER_HOST_BIN=$(RELEASE)-host infra/bench/vms

bench-lists:
	cargo build --locked --release
	ANSER_BIN=$(RELEASE) infra/bench/lists

bench-index:
	cargo build --locked --release
	for each in search million; do ANSER_BIN=$(RELEASE) infra/bench/$$each || exit; done

footprint:
	cargo build --locked --release
	ANSER_BIN=$(RELEASE) infra/bench/footprint
