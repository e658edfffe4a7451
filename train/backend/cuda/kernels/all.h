/* Every kernel. NVRTC compiles this file when a GPU is first used. */
#include "train/backend/cuda/kernels/batch_norm.h"
#include "train/backend/cuda/kernels/detect.h"
#include "train/backend/cuda/kernels/elementwise.h"
#include "train/backend/cuda/kernels/match.h"
#include "train/backend/cuda/kernels/multibox.h"
#include "train/backend/cuda/kernels/scalar_ops.h"
#include "train/backend/cuda/kernels/softmax.h"
#include "train/backend/cuda/kernels/windows.h"
