/* Top-k selection and non-maximum suppression (NMS). */
#ifndef SL_BACKEND_HOST_TOP_K_H
#define SL_BACKEND_HOST_TOP_K_H

#include "train/ir/box_math.h"

/* Moves the `top_k` highest entries to the front, in descending order, and returns their count. */
size_t sl_select_top_k(sl_sort_key *entries, size_t count, size_t top_k);

/* Likewise for the entries that survive NMS. Key indices refer to `boxes`. */
size_t sl_run_nms(sl_sort_key *entries, size_t count, const sl_rect *boxes, sl_nms_params nms);

#endif
