/* Device selection, for the commands, the C API and Python alike. */
#ifndef SL_RUNTIME_DEVICE_H
#define SL_RUNTIME_DEVICE_H

#include "train/backend/backend.h"

enum { SL_NO_GPU = -1 };

/* What the job and a solver file contribute to the choice. All zeros is one rank without a solver. */
typedef struct sl_device_hints {
    int local_rank;         /* The ranks of a machine take its GPUs round-robin, from `device_id`. */
    bool ranks_are_threads; /* They stay on the CPU unless the options request a GPU. */
    int device_id;
    /* Source locations for messages. NULL unless the file sets solver_mode to GPU, or sets device_id. */
    const char *solver_mode_location, *device_id_location;
} sl_device_hints;

/* Sets `backend` and `gpu` from a backend's name or "cuda:N". A NULL `name` leaves the choice open. */
sl_status sl_parse_device_name(const char *name, sl_device_options *options, sl_error *err);
/* One of SL_NUMBER_FORMAT_NAMES. NULL gives SL_FP32. */
sl_status sl_parse_precision(const char *name, sl_number_format *format, sl_error *err);

void sl_request_gpu(sl_device_options *options, int index);
bool sl_is_gpu_requested(const sl_device_options *options);

/* Opens a device and logs the choice. `hints` apply where `options` has a NULL backend or SL_NO_GPU. */
sl_status sl_device_select(sl_device_options options, sl_device_hints hints, sl_device **device,
                           sl_error *err);
/* Opens exactly what `options` names, and logs nothing. */
sl_status sl_device_open(const sl_device_options *options, sl_device **device, sl_error *err);

#endif
