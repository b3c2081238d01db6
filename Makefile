.PHONY: build demo banking77 test lint cluster bench services

BIN := $(or $(CARGO_TARGET_DIR),target)/release
LATHE := $(BIN)/lathe

# Runs `lathe run` on the arguments that follow, with the local model as its [model].
RUN_LOCALLY = scripts/with-local-model sh -c \
	'exec "$$0" run --set model.base_url="$$LOCAL_MODEL_URL" "$$@"' $(LATHE)

build:
	cargo build --release --locked --workspace

demo: build
	$(RUN_LOCALLY) examples/support/lathe.toml $(FLAGS)

banking77: build
	@test -n "$(DATA)" || { echo "usage: make banking77 DATA=folder-with-train.csv-and-test.csv"; exit 2; }
	$(RUN_LOCALLY) examples/banking77/lathe.toml \
		--set dataset.path="$(DATA)/train.csv" --set dataset.test="$(DATA)/test.csv" $(FLAGS)

test: services
	cargo test --workspace --locked

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

cluster: build services
	$(BIN)/cluster $(LATHE)

bench: build services
	$(BIN)/lathe-bench $(LATHE)

services:
	@scripts/install-services
