# Packages, the demos and the benchmark. A target that installs packages builds in a sub-make,
# because the parent selected its compiler and flags before the installation.
FASHION_MNIST ?= /usr/share/datasets/fashion-mnist
DEMO := $(BUILD)/demo
DEMO_SSD_STEPS ?= 1200
run_package_tool = CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' PYTHON='$(PYTHON)' FASHION_MNIST='$(FASHION_MNIST)' \
    CLANG_VERSION=$(CLANG_VERSION) tools/packages

.PHONY: check-packages deps demo demo-ssd bench

# Every object depends on the schema, so these checks run before any compiler error can occur.
$(SCHEMA_SOURCES): | check-packages
check-packages: check-compilers
	@$(run_package_tool) check build

deps: install-compilers ## install the compiler and the packages that are missing (Debian and Ubuntu)
	@$(run_package_tool) install demo test

demo: deps ## import Fashion-MNIST, verify it, train on it and print the test accuracy
	@$(MAKE) all
	$(BUILD)/bin/dbtool import $(FASHION_MNIST) $(DEMO)/fashion-mnist --shard-size 16MB --overwrite
	$(BUILD)/bin/dbtool verify $(DEMO)/fashion-mnist/train
	$(BUILD)/bin/dbtool verify $(DEMO)/fashion-mnist/test
	$(BUILD)/bin/train --solver examples/fashion-mnist/solver.prototxt --out $(DEMO)/run \
	    --train-data $(DEMO)/fashion-mnist/train --test-data $(DEMO)/fashion-mnist/test

demo-ssd: deps ## train a detector on scenes of Fashion-MNIST's garments, print its mAP and draw its detections
	@$(MAKE) all
	$(PYTHON) examples/ssd/scenes.py $(FASHION_MNIST) $(DEMO)/scenes
	$(BUILD)/bin/dbtool import $(DEMO)/scenes $(DEMO)/garments --overwrite
	$(BUILD)/bin/train --solver examples/ssd/solver.prototxt --max-iter $(DEMO_SSD_STEPS) --out $(DEMO)/ssd \
	    --train-data $(DEMO)/garments/train --test-data $(DEMO)/garments/test
	$(BUILD)/bin/train predict --model examples/ssd/net.prototxt --out $(DEMO)/drawn \
	    --weights $(DEMO)/ssd/ssd_iter_$(DEMO_SSD_STEPS).caffemodel $(DEMO)/scenes/images/test/000[0-3].png
	@echo 'The images with their detections are in $(DEMO)/drawn'

bench: install-compilers ## benchmark dbtool, the loader, ranks and nets against peers; BENCH='--help' or other options run only the nets
	@$(run_package_tool) install demo bench
	@$(MAKE) all
ifeq ($(BENCH),)
	@$(PYTHON) bench/dbtool.py --build $(BUILD) $(DBTOOL_BENCH_ARGS)
	@$(PYTHON) bench/loader.py --build $(BUILD) $(LOADER_BENCH_ARGS)
	@$(PYTHON) bench/python.py --build $(BUILD) $(PYTHON_BENCH_ARGS)
	@$(PYTHON) bench/distributed.py --build $(BUILD) --fashion-mnist $(FASHION_MNIST) $(DISTRIBUTED_BENCH_ARGS)
endif
	@CC='$(CC)' $(PYTHON) bench/compare.py --build $(BUILD) $(BENCH) $(BENCH_ARGS)
