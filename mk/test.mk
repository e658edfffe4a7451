# Each tests/**/*_test.c is a cmocka program; the other C files there are helpers that any of them may use.
# tests/integration holds pytest tests of the two programs.
TEST_SOURCES := $(filter %_test.c,$(call find_sources,tests))
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(BUILD)/%$(EXE))
TEST_SUPPORT := $(BUILD)/lib/libtestsupport.a

include mk/simulator.mk

# The CPU kernels with AVX-512's vector width and tile sizes, in plain C that any processor can test.
KERNEL_FLAGS_wide := -DSL_WIDE_VECTORS -O1
$(eval $(call define_kernel_rule,wide))

$(TEST_SUPPORT): $(call get_kernel_objects,wide) \
    $(call get_objects,$(filter-out %_test.c %_shim.c %_program.c $(SIMULATOR_SOURCES),$(call find_sources,tests)))
	$(call begin_step,AR) rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tests/%_test$(EXE): $(BUILD)/obj/tests/%_test.o $(RESOURCES) $(TEST_SUPPORT) $(LIBRARY)
	$(call begin_step,LINK) $(LINK) $^ $(SL_LDLIBS) -lcmocka -o $@

JOB_PROGRAM := $(BUILD)/tests/unit/train/comm/job_program$(EXE)
$(JOB_PROGRAM): $(BUILD)/obj/tests/unit/train/comm/job_program.o $(RESOURCES) $(TEST_SUPPORT) $(LIBRARY) | $(MPI_PLUGIN)
	$(call begin_step,LINK) $(LINK) $^ $(SL_LDLIBS) -o $@

# Preloaded into dbtool to make its writes fail. Never sanitized, since it is loaded before the sanitizer runtime.
FAULT_SHIM := $(if $(EXE),,$(BUILD)/tests/fault_shim.so)
$(BUILD)/tests/fault_shim.so: tests/support/posix/fault_shim.c
	$(call begin_step,CC) $(CC) -D_GNU_SOURCE $(SL_CFLAGS) -Wall -shared -fPIC $< -ldl -o $@

.PHONY: test test-programs run-tests

test: deps ## install missing packages, build, and run every test
	@PYTHON='$(PYTHON)' tools/onnx-runtime
	@$(MAKE) run-tests

test-programs: $(PROGRAMS) $(SHARED_LIBRARY) $(TEST_PROGRAMS) $(FAULT_SHIM) $(JOB_PROGRAM) $(SIMULATOR)

run-tests: test-programs
	@SHARDLINE_BUILD='$(BUILD)' SHARDLINE_SUFFIX='$(EXE)' $(TEST_WRAPPER) $(PYTHON) tests/run.py $(TEST_PROGRAMS)

.PHONY: test-caffe
RANDOM_NETS ?= 3000
FIRST_SEED ?= 0

test-caffe: $(BUILD)/tests/unit/train/layers/random_test$(EXE) ## compare thousands of random nets with stock Caffe
	@caffe=$$(cd bench && $(PYTHON) -c 'import peers; print(peers.caffe().parent)') && "$$caffe/python" -B \
	    tests/unit/train/layers/record_random.py $(BUILD)/random_nets.txt --first $(FIRST_SEED) --count $(RANDOM_NETS)
	@SHARDLINE_CASES=$(BUILD)/random_nets.txt $(TEST_WRAPPER) $<
