.PHONY: demo banking77 cluster test lint bench debug services

TARGET := $(or $(CARGO_TARGET_DIR),target)
# The model sets the pace of the examples, so they use the build that is quickest to make.
LATHE := $(TARGET)/debug/lathe

# `lathe run` on the arguments that follow, with the local model as its [model].
RUN_LOCALLY = scripts/with-local-model sh -c \
	'exec "$$0" run --set model.base_url="$$LOCAL_MODEL_URL" "$$@"' $(LATHE)

demo: debug
	@$(RUN_LOCALLY) examples/support/lathe.toml $(FLAGS)

banking77: debug
	@test -n "$(DATA)" || { echo "usage: make banking77 DATA=path/to/train.csv"; exit 2; }
	@$(RUN_LOCALLY) examples/banking77/lathe.toml --set dataset.path="$(DATA)" $(FLAGS)

# With WITH="make demo", the cluster lasts for that command, which runs against it.
cluster: debug services
	@$(TARGET)/debug/cluster $(LATHE) $(WITH)

test: services
	cargo test --workspace --locked

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

bench: services
	cargo build --workspace --locked --release
	$(TARGET)/release/lathe-bench $(TARGET)/release/lathe

debug:
	cargo build --workspace --locked

services:
	@scripts/install-services
