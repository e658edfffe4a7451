/* The public sl_network: a model, with host mirrors of the arrays that the API caller has requested. */
#ifndef SL_API_NETWORK_H
#define SL_API_NETWORK_H

#include "train/api/common.h"
#include "train/model/arrays.h"
#include "train/model/model.h"

/* The host copy of an array's data or diff. An outgrown buffer stays in the arena, since the caller may hold
 * it. */
typedef struct sl_mirror {
    float *values; /* NULL until requested. */
    size_t capacity;
    uint64_t digest; /* Hash of a parameter's device values, to detect the caller's edits. */
} sl_mirror;

typedef struct sl_network_entry {
    sl_net_array array;
    sl_mirror data, diff;
    Caffe__BlobShape shape; /* What the definition points to, once an input has been resized. */
    int64_t dims[SL_ARRAY_MAX_AXES];
} sl_network_entry;

/* What the compiled program must retain beyond the outputs. Each level includes the previous one. */
typedef enum sl_exposure { SL_EXPOSE_NOTHING, SL_EXPOSE_BLOBS, SL_EXPOSE_GRADIENTS } sl_exposure;

struct sl_network {
    sl_model *model;
    sl_arena arena;
    sl_network_entry *entries;
    size_t entry_count;
    sl_network *sibling; /* A circular list of the networks that share parameters. */

    sl_exposure exposure;
    bool has_backward;
    bool has_gradients;     /* A backward pass has run. */
    bool activations_valid; /* No backward pass has consumed the last forward pass. */
    bool resized;           /* An input was resized, and the net is not yet rebuilt. */
    bool is_unusable;       /* A failure left the net without a program. */

    uint64_t forward_count;
    /* The loaders' data positions, and whether they are running from there. For the training net of a solver,
     * these point to the solver's. */
    uint64_t *positions;
    bool *loaders_running, own_loaders_running;

    /* NULL in a solver's network. */
    sl_document *document;
    sl_device *device;
    Caffe__NetState state;
    sl_host host;
};

/* Initializes a network that is zeroed except for its model and what it owns. */
sl_status sl_network_init_arrays(sl_network *network, sl_error *err);
/* Updates the arrays' shapes from the net, which may be a new one, and recompiles it as they require. */
sl_status sl_network_sync_with_net(sl_network *network, sl_error *err);

/* Recompiles the net for these and all earlier requirements, and repeats the last pass. */
sl_status sl_network_expose(sl_network *network, sl_exposure exposure, bool backward, sl_error *err);
sl_status sl_network_check(const sl_network *network, size_t array, sl_error *err);
/* Grows the entry's existing mirrors to the array's count, and zeroes them. */
sl_status sl_network_clear_mirrors(sl_network *network, sl_network_entry *entry, sl_error *err);

typedef enum sl_network_array_kind {
    SL_NETWORK_PARAMETERS = 1, /* Of all siblings. */
    SL_NETWORK_BLOBS = 2,      /* Upload covers only the inputs, and download all others. */
    SL_NETWORK_GRADIENTS = 4,  /* Upload covers only the outputs' gradients, and download all others. */
} sl_network_array_kind;

/* Copies from the mirrors to the device, and back. `kinds` is a mask of sl_network_array_kind bits. */
sl_status sl_network_upload(sl_network *network, unsigned kinds, sl_error *err);
sl_status sl_network_download(sl_network *network, unsigned kinds, sl_error *err);

#endif
