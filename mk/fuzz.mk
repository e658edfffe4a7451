# libFuzzer on the targets in tests/fuzz. Only the code that they execute is rebuilt, by clang with
# sanitizers; the regular library resolves the remaining symbols, such as the CPU kernels.
FUZZ_SECONDS ?= 600
FUZZERS ?=
FUZZ_CC ?= clang-$(CLANG_VERSION)
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_PROGRAM := $(FUZZ_BUILD)/fuzzer

FUZZ_DIRECTORIES := common/base common/image common/store formats/caffe formats/datasets \
    train/ir train/passes train/runtime train/layers train/model tests/fuzz
FUZZ_SOURCES := $(filter-out %_test.c common/store/checksum%,$(filter %.c,$(call find_sources,$(FUZZ_DIRECTORIES))))
FUZZ_FLAGS := -O1 -gline-tables-only -pthread -fno-omit-frame-pointer \
    -fsanitize=address,undefined -fno-sanitize-recover=all
# A class or label count in an input can allocate millions of names, which would take most of the fuzzers' time.
FUZZ_LIMITS := -DSL_MAX_CLASSES=2048 -DSL_MAX_LABELS=2048

$(FUZZ_BUILD)/obj/%.o: %.c | $(SCHEMA_SOURCES)
	$(call begin_step,CC) $(LAUNCHER) $(FUZZ_CC) $(SL_CPPFLAGS) $(FUZZ_LIMITS) $(SL_CFLAGS) $(FUZZ_FLAGS) \
	    -fsanitize=fuzzer-no-link -MD -MP -c $< -o $@

$(FUZZ_PROGRAM): $(FUZZ_SOURCES:%.c=$(FUZZ_BUILD)/obj/%.o) $(LIBRARY)
	$(call begin_step,LINK) $(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer $^ $(SL_LDLIBS) -o $@

.PHONY: fuzz
fuzz: install-compilers ## run the fuzzers in parallel, for FUZZ_SECONDS each; FUZZERS selects a subset
	@$(if $(filter file,$(origin FUZZ_CC)),$(run_package_tool) install fuzz)
	@$(MAKE) $(FUZZ_PROGRAM)
	@$(PYTHON) tests/fuzz/campaign.py $(FUZZ_PROGRAM) $(FUZZ_SECONDS) $(FUZZERS)

-include $(shell find $(FUZZ_BUILD)/obj -name '*.d' 2>/dev/null)
