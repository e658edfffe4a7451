# One non-recursive build into $(BUILD). `make help` lists the targets.
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
VERSION := $(shell sed -n 's/^.define SL_VERSION "\(.*\)"/\1/p' include/shardline.h)
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean help

all: ## build dbtool and train into build/bin, and libshardline into build/lib

include mk/toolchain.mk
include mk/build.mk
include mk/shared.mk
include mk/mpi.mk
include mk/setup.mk
include mk/test.mk
include mk/lint.mk
include mk/windows.mk
include mk/gpu.mk
include mk/python.mk
include mk/install.mk
include mk/fuzz.mk
include mk/stress.mk

clean: ## remove the build directory
	rm -rf $(BUILD)

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/  make \1|\2/p' Makefile mk/*.mk | awk -F'|' '{printf "%-24s %s\n", $$1, $$2}'
