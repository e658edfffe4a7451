# The simulated CUDA libraries, for tests only: one library, and a stub under each of NVIDIA's names that
# forwards to it.
SIMULATOR_DIRECTORY := $(BUILD)/tests/simulator
SIMULATOR_SOURCES := $(call find_sources,tests/unit/train/backend/cuda/simulator)
SIMULATOR_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.shared.o,$(SIMULATOR_SOURCES) train/ir/op.c \
    common/base/error.c common/platform/status.c common/platform/$(if $(EXE),windows,posix)/thread.c)
SIMULATOR_CORE := $(SIMULATOR_DIRECTORY)/simulator.$(if $(EXE),dll,so)
SIMULATOR := $(addprefix $(SIMULATOR_DIRECTORY)/,$(if $(EXE),\
    nvcuda.dll nvrtc64_130_0.dll cublas64_13.dll cudnn64_9.dll nccl.dll,\
    libcuda.so.1 libnvrtc.so.13 libcublas.so.13 libcudnn.so.9 libnccl.so.2))

$(BUILD)/obj/%.shared.o: %.c mk/build.mk mk/simulator.mk
	$(call begin_step,CC) $(COMPILE) $< -o $@

# A GPU does not zero local variables.
$(BUILD)/obj/tests/unit/train/backend/cuda/simulator/kernels.shared.o: SL_FLAGS += -ftrivial-auto-var-init=pattern

ifdef EXE
$(SIMULATOR_CORE): $(SIMULATOR_OBJECTS)
	$(call begin_step,LINK) $(LINK) -shared $^ -Wl,--output-def,$@.def -o $@

$(SIMULATOR): $(SIMULATOR_CORE)
	$(call begin_step,LINK) awk 'BEGIN {print "EXPORTS"} $$1 ~ /^(cu|nvrtc|nccl)/ {print $$1 " = simulator." $$1}' \
	    $<.def >$@.def && $(CC) -shared $(LDFLAGS) $@.def -o $@
else
$(SIMULATOR_CORE): $(SIMULATOR_OBJECTS)
	$(call begin_step,LINK) $(LINK) -shared -Wl,-soname,$(@F),-Bsymbolic $^ -lm -o $@

$(SIMULATOR): $(SIMULATOR_CORE)
	$(call begin_step,LINK) $(CC) -shared -Wl,-soname,$(@F),-rpath,'$$ORIGIN',--no-as-needed $< -o $@
endif

$(BUILD)/obj/tests/unit/train/backend/cuda/test_gpu.o tidy/tests/unit/train/backend/cuda/test_gpu.c: SL_CPPFLAGS += -DSIMULATOR='"$(SIMULATOR_DIRECTORY)"'
$(BUILD)/tests/unit/train/backend/cuda/ops_test$(EXE) $(BUILD)/tests/unit/train/layers/random_test$(EXE) $(BUILD)/tests/unit/train/api/network_test$(EXE) \
    $(BUILD)/tests/integration/fields/fields_test$(EXE) $(BUILD)/tests/unit/train/comm/gpu_test$(EXE): | $(SIMULATOR)

# The real toolkit, where there is one. Its libraries cannot run under the sanitizers.
TOOLKIT := $(if $(EXE)$(SANITIZE),,$(patsubst %/include/cudnn.h,%,$(wildcard $(or $(CUDA_HOME),/usr/local/cuda)/include/cudnn.h)))
$(BUILD)/obj/tests/unit/train/backend/cuda/toolkit_test.o tidy/tests/unit/train/backend/cuda/toolkit_test.c: SL_CPPFLAGS += \
    $(if $(TOOLKIT),-DTOOLKIT='"$(TOOLKIT)"' -isystem '$(TOOLKIT)/include')
