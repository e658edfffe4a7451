# Formatting and static analysis. clang-tidy analyses each C file in a separate job.
SOURCE_DIRECTORIES := include common formats dbtool train python examples tests bench
C_FILES := $(call find_all_sources,$(SOURCE_DIRECTORIES))
HEADER_FILES := $(sort $(shell find $(SOURCE_DIRECTORIES) -name '*.h' 2>/dev/null))
TIDY_JOBS := $(C_FILES:%=tidy/%)

.PHONY: format lint lint-format lint-python lint-shell lint-tidy $(TIDY_JOBS)

format: ## format the C code in place
	@clang-format-$(CLANG_VERSION) -i $(C_FILES) $(HEADER_FILES)

# clang-tidy takes the Windows headers from MinGW, and cmocka.h from the system.
lint: install-compilers mingw ## check the formatting and analyse the C, Python and shell code
	@$(run_package_tool) install test lint
	@$(MAKE) --keep-going --output-sync lint-format lint-python lint-shell lint-tidy

lint-format:
	@clang-format-$(CLANG_VERSION) --dry-run --Werror $(C_FILES) $(HEADER_FILES)

lint-python:
	@PYTHON='$(PYTHON)' tools/python-linters

lint-shell:
	@shellcheck .ci/run tools/* $(shell find $(SOURCE_DIRECTORIES) -name '*.sh' 2>/dev/null)

lint-tidy: $(TIDY_JOBS)

TIDY_FLAGS := -std=c23 --embed-dir=.
$(filter %.cc,$(TIDY_JOBS)): TIDY_FLAGS := $(SL_CXXFLAGS)
$(foreach job,$(TIDY_JOBS),$(if $(findstring /windows/,$(job)),$(job))): TIDY_FLAGS += --target=x86_64-w64-mingw32 \
    --sysroot='$(CACHE_DIRECTORY)/mingw/x86_64-w64-mingw32/sysroot/usr' -idirafter /usr/include
$(filter tidy/examples/% tidy/python/%,$(TIDY_JOBS)): TIDY_FLAGS += -Iinclude
$(KERNEL_SOURCES:%=tidy/%): TIDY_FLAGS += -DSL_ISA=avx2 $(KERNEL_FLAGS_avx2)
# The analyzer's default of 225,000 nodes for each function would take a third of CI's time.
ANALYZER_FLAGS ?= -Xclang -analyzer-config -Xclang max-nodes=75000
$(TIDY_JOBS): tidy/%: | $(SCHEMA_SOURCES)
	@clang-tidy-$(CLANG_VERSION) --quiet $* -- $(SL_CPPFLAGS) -fno-caret-diagnostics $(ANALYZER_FLAGS) $(TIDY_FLAGS)
