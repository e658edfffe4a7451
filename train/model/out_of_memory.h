/* GPU out-of-memory diagnostics, with a suggested batch size. */
#ifndef SL_MODEL_OUT_OF_MEMORY_H
#define SL_MODEL_OUT_OF_MEMORY_H

#include "train/model/model.h"

/* Returns `status`. If it is a failed GPU allocation for the model, its shared net or its optimizer, rewrites
 * the message to suggest a batch size that should fit. Free the shared net or the optimizer first. */
sl_status sl_model_explain_out_of_memory(const sl_model *model, sl_status status, sl_error *err);

#endif
