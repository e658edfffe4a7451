/* Diagnoses a NaN or infinite loss. */
#ifndef SL_SOLVER_DIVERGENCE_H
#define SL_SOLVER_DIVERGENCE_H

#include "train/model/model.h"

/* Call it directly after the forward pass. Logs every record of the batch, and returns SL_DIVERGED with a
 * message that names the first non-finite layer and the first few records. Collective. */
sl_status sl_divergence_report(const sl_model *model, int iteration, float loss, sl_error *err);

#endif
