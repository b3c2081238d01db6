.PHONY: demo replies two-steps banking77 compare-methods cluster test simulate replay lint bench bench-search generated debug services
.PHONY: test-rust test-python test-slow chaos fuzz guards dist check-release

TARGET := $(or $(CARGO_TARGET_DIR),target)
# The model sets the pace of the examples, so they use the build that is quickest to make.
LATHE := $(TARGET)/debug/lathe
VENV := $(abspath $(TARGET))/python
PEERS := $(abspath $(TARGET))/peers
# Of `dist` and `check-release`.
PROFILE ?= release

# `lathe` on the command and arguments that follow, with the local model as its [model].
RUN_LOCALLY = scripts/with-local-model sh -c \
	'exec "$$0" "$$@" --set model.base_url="$$LOCAL_MODEL_URL"' $(LATHE)

demo: debug
	@$(RUN_LOCALLY) run examples/support/lathe.toml $(FLAGS)

replies: debug
	@$(RUN_LOCALLY) eval examples/replies/lathe.toml $(FLAGS)

two-steps: debug $(VENV)/installed
	@PATH="$(VENV)/bin:$$PATH" LOCAL_MODELS="smollm2-360m smollm2-1.7b" \
		$(RUN_LOCALLY) run examples/two-steps/lathe.toml $(FLAGS)

banking77: debug
	@test -n "$(DATA)" || { echo "usage: make banking77 DATA=path/to/train.csv"; exit 2; }
	@$(RUN_LOCALLY) run examples/banking77/lathe.toml --set dataset.path="$(DATA)" $(FLAGS)

# With FLAGS="--only rules --seeds 1", a part of the table.
compare-methods: debug $(VENV)/installed
	@test -n "$(BANKING77)" || { echo "usage: make compare-methods BANKING77=folder"; exit 2; }
	@LOCAL_MODELS="smollm2-360m smollm2-1.7b all-minilm" scripts/with-local-model \
		$(VENV)/bin/python tests/bench/methods/real_model.py --lathe $(LATHE) \
		--out $(TARGET)/compare-methods --banking77 "$(BANKING77)" $(FLAGS)

# With WITH="make demo", the cluster lasts for that command, which runs against it.
cluster: debug services
	@$(TARGET)/debug/cluster $(LATHE) $(WITH)

# Most end-to-end tests wait on other processes, so more run at once than there are cores.
test test-slow: export RUST_TEST_THREADS ?= $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN))))

test: services debug $(VENV)/installed
	@$(MAKE) --no-print-directory --jobs 2 test-rust test-python

test-rust:
	cargo test --workspace --locked -- $(FLAGS)

test-python:
	LATHE_BINARY=$(abspath $(LATHE)) $(VENV)/bin/pytest --quiet clients/python

# Hundreds of whole searches, and a minute's outage.
test-slow: services debug
	cargo test --workspace --locked --test embedded --test cluster -- --ignored --nocapture proof::luck a_minute

simulate:
	cargo build --workspace --locked --release --bin lathe-sim
	$(TARGET)/release/lathe-sim --seeds $(or $(SEEDS),100000) --from $(or $(FROM),0)

# One seed of the simulation, with its trace.
replay: debug
	@$(TARGET)/debug/lathe-sim --replay $(SEED)

# Random faults against a real cluster, for MINUTES=10 and from any SEED.
chaos: debug services
	@$(TARGET)/debug/chaos $(LATHE) $(or $(MINUTES),10) $(SEED)

# With ONLY="csv reply", those of the parsers in tests/fuzz/seeds, for MINUTES=10 each.
fuzz:
	@scripts/fuzz $(ONLY)

lint: $(VENV)/installed
	cargo fmt --all --check
# A macro declares these modules, so cargo does not find them.
	rustfmt --check --edition 2024 crates/domain/src/scoring/judgment/*.rs
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(VENV)/bin/ruff format --check --exclude '*.md'
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --config-file clients/python/pyproject.toml clients/python/src tests/bench/methods \
		tests/bench/peers scripts

# With ONLY="embedded scale", those of the benchmarks in tests/bench/src/main.rs.
bench: services $(PEERS)/installed
	cargo build --workspace --locked --release --bin lathe --bin lathe-bench
	$(TARGET)/release/lathe-bench $(TARGET)/release/lathe $(PEERS)/bin/python $(ONLY)

# With PYTHON=path/to/a/python that has gepa, that package is measured too.
bench-search:
	cargo run --locked --release --bin lathe-bench-search -- $(PYTHON)

# Writes what follows from the job's schema. A new judgment first gets its place in that.
generated:
	WRITE_GENERATED=1 cargo test --workspace --locked --test generated the_enum
	WRITE_GENERATED=1 cargo test --workspace --locked --test generated

# With UNRELEASED=format-N, that format's dumps are written anew; see docs/contributing.md.
guards: services debug $(VENV)/installed
	VENV=$(VENV) scripts/renew-guards

# One package, as `cargo install` builds it: the others turn on features that only tests need.
dist:
	cargo build --locked --package promptlathe --profile $(PROFILE)
	@scripts/archive $(TARGET)/$(PROFILE:dev=debug)/lathe $(or $(DIST),$(TARGET)/dist)
	@scripts/wheel $(TARGET)/$(PROFILE:dev=debug)/lathe $(or $(DIST),$(TARGET)/dist)

check-release:
	PROFILE=$(PROFILE) scripts/check-release

debug:
	cargo build --workspace --locked

services:
	@scripts/install-services

$(VENV)/installed: clients/python/pyproject.toml $(wildcard proto/lathe/v1/*.proto)
	@scripts/install-python $(VENV) && touch $@

$(PEERS)/installed: tests/bench/peers/requirements.txt
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $< && touch $@
