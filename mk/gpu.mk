# The test of the CUDA backend on real hardware. docs/gpu.md describes it.
TORCH_PYTHON ?= python3
GPU_CHECK_DIRECTORIES = --build $(BUILD) --nets '$(or $(SHARDLINE_TEST_DATA),../shared/data)/nets'
GPU_CHECK_PROGRAMS := $(PROGRAMS) $(BUILD)/tests/unit/train/backend/cuda/ops_test

.PHONY: gpu-check gpu-bundle

gpu-check: $(GPU_CHECK_PROGRAMS) ## test a GPU and benchmark it against PyTorch; GPU_CHECK_ARGS takes --help
	@$(TORCH_PYTHON) bench/gpu_check.py $(GPU_CHECK_DIRECTORIES) --out $(BUILD) $(GPU_CHECK_ARGS)

gpu-bundle: $(GPU_CHECK_PROGRAMS) ## package gpu-check for a machine that has only CUDA and PyTorch
	@$(PYTHON) bench/gpu_bundle.py $(GPU_CHECK_DIRECTORIES)
