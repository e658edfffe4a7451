/* Sequence packing: concatenates sequences into the streams of a batch, so that no step is spent on padding.
 *
 * A sequence of L tokens takes L + 1 slots of one stream: its inputs are the boundary token and then its
 * tokens, and its targets are its tokens and then the boundary. When it ends, the stream takes the next
 * sequence in the order, which continues into the next batch if necessary. Not thread-safe. */
#ifndef SL_LOADER_PACKER_H
#define SL_LOADER_PACKER_H

#include "common/store/reader.h"
#include "train/loader/order.h"

typedef struct sl_packer sl_packer;

enum { SL_TOP_TOKENS, SL_TOP_CONTINUES, SL_TOP_TARGETS, SL_SEQUENCE_TOPS };
/* The target of an unused slot, whose other values are 0. */
enum { SL_NO_TARGET = -1 };

typedef struct sl_packed_batch {
    float *tops[SL_SEQUENCE_TOPS]; /* [steps][streams] */
    uint64_t *records;             /* The latest of each stream. */
    uint64_t used_slots;           /* Filled slots: all of them, except near the end of a bounded pass. */
} sl_packed_batch;

/* Sequences are distributed over all `streams`, and batches hold `local_streams` of them, from
 * `first_local`. */
typedef struct sl_packer_shape {
    size_t steps, streams, first_local, local_streams;
} sl_packer_shape;

/* Keeps four bytes per record of the store. Borrows `store` and `order`. */
sl_status sl_packer_open(sl_store *store, const sl_order *order, sl_packer_shape shape, sl_packer **packer,
                         sl_error *err);
/* `packer` may be NULL. */
void sl_packer_close(sl_packer *packer);

typedef struct sl_packing_stats {
    uint64_t batches, used_slots;
} sl_packing_stats;

/* Later passes skip the first `sequences` of the order. */
void sl_packer_skip_sequences(sl_packer *packer, uint64_t sequences);

/* Starts a pass over the first `sequences` of the order, and skips its first `batches` using only their
 * lengths. Returns what it skipped. */
sl_packing_stats sl_packer_start(sl_packer *packer, uint64_t batches, uint64_t sequences);

/* The batch is valid until the next call. Returns SL_END once every sequence of the pass is consumed. */
sl_status sl_packer_next(sl_packer *packer, const sl_packed_batch **batch, sl_error *err);

#endif
