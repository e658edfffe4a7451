# The library and the two programs. WERROR=1 and SANITIZE=address,undefined adjust the flags, and
# LAUNCHER=ccache prefixes the compiler commands.
LIBRARIES := lmdb libprotobuf-c jansson libxxhash libarchive zlib libpng libjpeg expat yaml-0.1

TARGET_TRIPLET := $(shell $(CC) -dumpmachine 2>/dev/null)
ifneq ($(findstring mingw,$(TARGET_TRIPLET))$(findstring windows,$(TARGET_TRIPLET)),)
EXCLUDED_PLATFORM := posix
EXE := .exe
WINDRES ?= windres
RESOURCES := $(BUILD)/obj/common/platform/windows/program.o
# GCC cannot align vectors on the Windows stack (its bug 54412), so the assembler must not rely on it.
PLATFORM_CFLAGS := -D__USE_MINGW_ANSI_STDIO=1 -Wa,-muse-unaligned-vector-move
PLATFORM_LDLIBS := -Wl,--stack,8388608
else
EXCLUDED_PLATFORM := windows
PLATFORM_CFLAGS := -fPIC -fno-semantic-interposition
PLATFORM_LDLIBS := -ldl
endif

find_all_sources = $(sort $(shell find $(1) -name '*.c' -o -name '*.cc' 2>/dev/null))
find_sources = $(foreach file,$(call find_all_sources,$(1)),$(if $(findstring /$(EXCLUDED_PLATFORM)/,$(file)),,$(file)))
get_objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))

SL_CPPFLAGS := -I. -isystem $(BUILD)/gen -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 \
    $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES) 2>/dev/null))
SL_FLAGS := -Wall -Wextra -Wshadow -Wvla -fno-math-errno -pthread $(PLATFORM_CFLAGS) $(if $(WERROR),-Werror) \
    $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
SL_CFLAGS := -std=c23 --embed-dir=. -Wstrict-prototypes -Wmissing-prototypes
# LevelDB is often built without RTTI, and its subclasses must then be built without it too.
SL_CXXFLAGS := -std=c++23 -fno-rtti
SL_LDLIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(LIBRARIES) 2>/dev/null) \
    -lleveldb -lsnappy -lstdc++ -lm $(PLATFORM_LDLIBS)
COMPILE = $(LAUNCHER) $(CC) $(SL_CPPFLAGS) $(CPPFLAGS) $(SL_CFLAGS) $(SL_FLAGS) $(CFLAGS) -MD -MP -c
COMPILE_CXX = $(LAUNCHER) $(CXX) $(SL_CPPFLAGS) $(CPPFLAGS) $(SL_CXXFLAGS) $(SL_FLAGS) $(CFLAGS) -MD -MP -c
LINK = $(CC) $(SL_FLAGS) $(CFLAGS) $(LDFLAGS)
# $(call begin_step,LABEL) creates the output directory and prints LABEL, or the full command if V=1.
begin_step = @mkdir -p $(@D) && $(if $(V),set -x,echo '  $(1) $(@:$(BUILD)/%=%)') &&

SCHEMAS := $(wildcard formats/*/schema/*.proto)
SCHEMA_SOURCES := $(SCHEMAS:%.proto=$(BUILD)/gen/%.pb-c.c)

# The CPU kernels are one source, compiled once for each instruction set.
KERNEL_SOURCES := $(call find_sources,train/backend/cpu/kernels train/loader/kernels)
INSTRUCTION_SETS := portable $(if $(filter x86_64%,$(TARGET_TRIPLET)),avx2 avx512)
KERNEL_FLAGS := -ffp-contract=fast -Wno-psabi
KERNEL_FLAGS_avx2 := -mavx2 -mfma
KERNEL_FLAGS_avx512 := -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl
get_kernel_objects = $(foreach isa,$(1),$(KERNEL_SOURCES:%.c=$(BUILD)/obj/%.$(isa).o))
define define_kernel_rule
$(BUILD)/obj/%.$(1).o: %.c mk/build.mk | $$(SCHEMA_SOURCES)
	$$(call begin_step,CC) $$(COMPILE) -DSL_ISA=$(1) $$(KERNEL_FLAGS) $$(KERNEL_FLAGS_$(1)) $$< -o $$@
endef
$(foreach isa,$(INSTRUCTION_SETS),$(eval $(call define_kernel_rule,$(isa))))

$(BUILD)/obj/common/store/checksum_avx2.o: SL_FLAGS += $(if $(filter avx2,$(INSTRUCTION_SETS)),-mavx2)
$(BUILD)/obj/train/comm/all_reduce.o: SL_FLAGS += -ftree-vectorize

DBTOOL_SOURCES := $(call find_sources,dbtool)
TRAIN_SOURCES := $(call find_sources,train/cli)
MPI_SOURCE := train/comm/mpi/plugin.c
LIBRARY_SOURCES := $(filter-out $(TRAIN_SOURCES) $(KERNEL_SOURCES) $(MPI_SOURCE),\
    $(call find_sources,common formats train))
LIBRARY := $(BUILD)/lib/libshardline.a
PROGRAMS := $(BUILD)/bin/dbtool$(EXE) $(BUILD)/bin/train$(EXE)

all: $(PROGRAMS)

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: %.proto
	$(call begin_step,PROTOC) protoc-c --c_out=$(BUILD)/gen $<

# ccache 4.7 does not notice a change to an embedded file.
$(call get_objects,$(shell grep -rlw --include='*.c' '^.embed' common dbtool train)): override LAUNCHER :=

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c $(SCHEMA_SOURCES)
	$(call begin_step,CC) $(COMPILE) $< -o $@

$(BUILD)/obj/%.o: %.c mk/build.mk | $(SCHEMA_SOURCES)
	$(call begin_step,CC) $(COMPILE) $< -o $@

$(BUILD)/obj/%.o: %.cc mk/build.mk | $(SCHEMA_SOURCES)
	$(call begin_step,CXX) $(COMPILE_CXX) $< -o $@

$(BUILD)/obj/%.o: %.rc %.manifest
	$(call begin_step,RC) $(WINDRES) $< -o $@

$(LIBRARY): $(call get_objects,$(LIBRARY_SOURCES)) $(call get_kernel_objects,$(INSTRUCTION_SETS)) \
    $(SCHEMA_SOURCES:.c=.o)
	$(call begin_step,AR) rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/bin/dbtool$(EXE): $(call get_objects,$(DBTOOL_SOURCES)) $(RESOURCES) $(LIBRARY)
	$(call begin_step,LINK) $(LINK) $^ $(SL_LDLIBS) -o $@

$(BUILD)/bin/train$(EXE): $(call get_objects,$(TRAIN_SOURCES)) $(RESOURCES) $(LIBRARY)
	$(call begin_step,LINK) $(LINK) $^ $(SL_LDLIBS) -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
