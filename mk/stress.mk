# ThreadSanitizer and allocation fault injection.
.PHONY: test-threads run-thread-tests test-allocations

THREAD_TESTS := $(patsubst %,$(BUILD)/thread_tests/%_test,common/base/thread_pool \
    $(addprefix train/,loader/prefetch loader/loader comm/threads solver/ranks))
THREAD_TEST_HELPERS := tests/support/test.c $(patsubst %,tests/unit/%.c,\
    formats/caffe/prototxt common/image/test_images \
    $(addprefix train/,comm/scenarios layers/test_net loader/image_store loader/transform_fixture))

# Work is partitioned identically in every instruction set, so the portable kernels replace the others,
# which compile slowly.
PORTABLE_KERNEL_ALIASES := $(foreach isa,avx2 avx512,\
    $(foreach table,backend render,-Wl,--defsym=sl_$(table)_$(isa)=sl_$(table)_portable))

test-threads: ## run the thread pool, loader, importer and ranks under ThreadSanitizer
	@$(MAKE) run-thread-tests BUILD='$(BUILD)/threads' SANITIZE=thread CFLAGS='-O1 -g1' \
	    INSTRUCTION_SETS=portable MPI_PLUGIN= LDFLAGS='$(PORTABLE_KERNEL_ALIASES)'

$(BUILD)/thread_tests/%_test: $(BUILD)/obj/tests/unit/%_test.o $(call get_objects,$(THREAD_TEST_HELPERS)) $(LIBRARY)
	$(call begin_step,LINK) $(LINK) $^ $(SL_LDLIBS) -lcmocka -o $@

# ThreadSanitizer cannot start with high-entropy ASLR, and some containers forbid setarch.
run-thread-tests: $(THREAD_TESTS) $(PROGRAMS)
	@SHARDLINE_BUILD='$(BUILD)' $$(setarch -R true 2>/dev/null && echo setarch -R) \
	    $(PYTHON) tests/run.py $(THREAD_TESTS) tests/integration/test_threads.py

# Preloaded into the programs to make an allocation fail.
ALLOCATION_SHIM := $(if $(EXE),,$(BUILD)/tests/allocation_shim.so)
$(BUILD)/tests/allocation_shim.so: tests/support/posix/allocation_shim.c
	$(call begin_step,CC) $(CC) -D_GNU_SOURCE $(SL_CFLAGS) -Wall -shared -fPIC $< -ldl -o $@

test-programs: $(ALLOCATION_SHIM)

ALLOCATION_TRIALS ?= 3000

test-allocations: $(PROGRAMS) $(FAULT_SHIM) $(ALLOCATION_SHIM) ## fail each allocation of each command in turn
	@SHARDLINE_BUILD='$(BUILD)' SHARDLINE_ALLOCATION_TRIALS=$(ALLOCATION_TRIALS) \
	    $(PYTHON) -m pytest -q --tb=short tests/integration/test_allocations.py
