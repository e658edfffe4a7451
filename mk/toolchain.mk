# Selects the compilers and checks their version. Unless CC is set, it is the first of cc, gcc-16 and the private
# copy from `make deps` that is recent enough.
GCC_VERSION := 16
# MinGW-w64 builds of GCC 16 are not packaged yet.
MINGW_GCC_VERSION := 15
CLANG_VERSION := 22
CMAKE_VERSION := 4.4
CACHE_DIRECTORY := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shardline
# In the source tree, so that `sudo make install` selects the same compiler as `make`.
PRIVATE_GCC_DIRECTORY := .toolchain

# $(call is_supported_gcc,COMPILER) is non-empty if COMPILER is GCC of the required version or later.
is_supported_gcc = $(shell echo __GNUC__ __MINGW32__ | $(1) -E -P -x c - 2>/dev/null | \
    awk 'NF && $$1 + 0 >= ($$2 == 1 ? $(MINGW_GCC_VERSION) : $(GCC_VERSION)) {print "yes"}')

ifeq ($(origin CC)$(call is_supported_gcc,$(CC)),default)
GCC_CANDIDATES := gcc-$(GCC_VERSION) $(PRIVATE_GCC_DIRECTORY)/gcc
SELECTED_GCC := $(firstword $(foreach name,$(GCC_CANDIDATES),$(if $(call is_supported_gcc,$(name)),$(name))))
ifneq ($(SELECTED_GCC),)
CC := $(SELECTED_GCC)
CXX := $(subst gcc,g++,$(SELECTED_GCC))
endif
endif

check_gcc = $(if $(call is_supported_gcc,$($(1))),true,{ \
    echo "Shardline requires GCC $(GCC_VERSION) or later ($(MINGW_GCC_VERSION) for MinGW), but $(1) is '$($(1))':" \
        "$$($($(1)) --version 2>&1 | head -n 1)"; \
    echo "Run 'make deps' to install it, or set CC and CXX to its paths."; exit 1; } >&2)

.PHONY: check-compilers install-compilers

check-compilers:
	@$(call check_gcc,CC)
	@$(call check_gcc,CXX)

# A compiler that the user has set is never replaced.
install-compilers:
	@$(run_package_tool) install build
	@$(if $(filter default,$(origin CC)$(call is_supported_gcc,$(CC))),\
	    tools/install-gcc $(GCC_VERSION) $(PRIVATE_GCC_DIRECTORY))
