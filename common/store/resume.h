/* Resumes the output of an interrupted writer. For writer.c. */
#ifndef SL_STORE_RESUME_H
#define SL_STORE_RESUME_H

#include "common/store/manifest.h"

/* Adds the shards in `store` that follow those in `manifest`, up to the first that is unsealed or corrupt.
 * Removes the rest, and any manifest. */
sl_status sl_recover_sealed_shards(const char *store, sl_manifest *manifest, sl_error *err);

#endif
