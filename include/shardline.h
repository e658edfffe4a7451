/* Shardline: image stores, a data loader, and Caffe nets and solvers. Link with -lshardline.
 *
 * Errors. A function that can fail returns a status and, on failure, sets a message in *err that names the
 * location and the remedy. Bad files, values and indices are errors; handles and output pointers must be
 * valid. Each close or release function accepts NULL.
 *
 * Settings. Zero a settings struct, set `size` to its sizeof, and fill in what you need: zero is always the
 * default. Later versions only append fields, to these structs and to those that the library returns, so a
 * program stays binary compatible with a newer library. Calls retain no pointer into the settings.
 *
 * Threads. One thread at a time may use a handle, unless its section says otherwise. Loaders, networks and
 * solvers own threads, so a forked child must neither use nor close its parent's.
 *
 * The process. Strings and paths are UTF-8, on Windows too. The library never exits, installs no signal
 * handler, and does not change the locale. */
#ifndef SHARDLINE_H
#define SHARDLINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SL_VERSION "0.3.0"

/* The version of the linked library, which may be later than SL_VERSION. */
const char *sl_version(void);

/* From C23 and C++17, the compiler warns of an ignored status. Cast to void to ignore one on purpose. */
#if (defined(__STDC_VERSION__) && __STDC_VERSION__ >= 202311L) ||                                            \
    (defined(__cplusplus) && __cplusplus >= 201703L)
#define SL_NODISCARD [[nodiscard]]
#else
#define SL_NODISCARD
#endif

typedef enum SL_NODISCARD sl_status {
    SL_OK,
    SL_END,         /* End of data. Not a failure, and sets no message. */
    SL_USAGE,       /* Invalid arguments or command line. */
    SL_INVALID,     /* Input that is malformed, inconsistent or over a limit. */
    SL_CORRUPT,     /* Stored data that is corrupt or truncated. */
    SL_UNSUPPORTED, /* Valid input that needs an unimplemented feature. */
    SL_NOT_FOUND,
    SL_EXISTS,
    SL_IO,
    SL_NO_MEMORY,
    SL_INTERRUPTED,
    SL_DIVERGED /* Training produced NaN or infinity. */
} sl_status;

typedef struct sl_error {
    char message[2048];
} sl_error;

/* ---- Logging and progress. Both settings are process-wide. Neither callback may call the library. */

/* Receives each message, without a trailing newline, from any thread. Calls are serialized. */
typedef void sl_log_sink(void *context, const char *line);

/* NULL restores logging to stderr. Once this returns, the previous sink is no longer called. */
void sl_set_log_sink(sl_log_sink *sink, void *context);

/* Runs on the thread that called sl_solver_train(): at the start, up to ten times a second, and at the end.
 * `total` is 0 if unknown. Return nonzero to cancel with SL_INTERRUPTED. */
typedef int sl_progress_callback(void *context, const char *task, uint64_t done, uint64_t total);

/* `callback` replaces the progress bar. NULL restores the bar. */
void sl_set_progress_callback(sl_progress_callback *callback, void *context);

/* ---- Reading a store, or a bare Caffe LMDB or LevelDB. Many threads may read one concurrently, and so may a
 * child that was forked while no read was in progress. */

typedef struct sl_store sl_store;

/* Returns SL_NOT_FOUND if `path` does not exist. A database with no records is rejected. */
sl_status sl_store_open(const char *path, sl_store **store, sl_error *err);
void sl_store_close(sl_store *store);

uint64_t sl_store_record_count(const sl_store *store);
/* 0 for a bare database. */
size_t sl_store_class_count(const sl_store *store);
/* NULL if `label` has no name. Valid until the store is closed. */
const char *sl_store_class_name(const sl_store *store, int32_t label);

typedef struct sl_box {
    int32_t label;
    float xmin, ymin, xmax, ymax; /* Normalized by the width and height. */
    int32_t difficult;            /* 0 or 1. */
} sl_box;

/* One decoded record. The caller may modify it, and it may outlive the store. */
typedef struct sl_example {
    const char *key; /* NUL-terminated. A bare database's keys may contain any bytes. */
    size_t key_size;
    const char *source; /* The source file name, or "". */
    int32_t label;      /* -1 in a detection record. */
    int32_t height, width, channels;
    /* [height][width][channels], gray or RGB, with the EXIF orientation applied. One of the two is NULL:
     * `floats` is for a record of float_data, such as a sequence of tokens. */
    uint8_t *pixels;
    float *floats;
    sl_box *boxes;
    size_t box_count;
} sl_example;

/* `record` is a zero-based index. Returns SL_CORRUPT if the record fails its checksum. */
sl_status sl_store_get(sl_store *store, uint64_t record, sl_example **example, sl_error *err);
void sl_example_release(sl_example *example);

/* ---- Writing a store. It appears at its path atomically, once complete. */

typedef struct sl_writer sl_writer;

typedef struct sl_writer_settings {
    size_t size;
    const char *backend;            /* "lmdb", the default, or "leveldb". */
    uint64_t shard_size;            /* Max bytes per shard. The default is 2,000,000,000. */
    const char *encoding;           /* For `pixels`: "raw", the default, "jpg" or "png". */
    const char *const *class_names; /* Indexed by label. If set, every label must have a name. */
    size_t class_count;
    bool detection; /* Records have boxes instead of a label. SSD nets reserve label 0 for the background. */
    bool overwrite; /* Replace an existing store at the path, instead of failing with SL_EXISTS. */
} sl_writer_settings;

typedef struct sl_new_example {
    size_t size;
    /* Set either `pixels`, laid out as in sl_example with 1 or 3 channels... */
    const uint8_t *pixels;
    int32_t height, width, channels;
    /* ...or `file`: the content of a JPEG, PNG, BMP or PNM file, which is validated and stored unchanged. */
    const void *file;
    size_t file_size;
    int32_t label;       /* Ignored for detection. */
    const sl_box *boxes; /* Only for detection. They are read back grouped by label. */
    size_t box_count;
    const char *source; /* The source name to store with the record. May be NULL. */
} sl_new_example;

/* `settings` may be NULL. */
sl_status sl_writer_open(const char *path, const sl_writer_settings *settings, sl_writer **writer,
                         sl_error *err);
/* An invalid example is skipped, and writing may continue. After a write error, the writer can only be
 * closed. */
sl_status sl_writer_add(sl_writer *writer, const sl_new_example *example, sl_error *err);
/* Syncs the store to disk and renames it to its final path. Fails if it has no records. */
sl_status sl_writer_finish(sl_writer *writer, sl_error *err);
/* Discards the store unless sl_writer_finish() succeeded. */
void sl_writer_close(sl_writer *writer);

/* ---- The loader: batches of images, prefetched, decoded and augmented by worker threads. Order and
 * augmentation depend on the seed and the epoch, never on the thread count. */

typedef struct sl_loader sl_loader;

typedef struct sl_loader_settings {
    size_t size;
    const char *data;  /* A store path. With `model` it is optional, and overrides the layer's source. */
    const char *model; /* If not NULL, a net's prototxt; its first data layer in the phase is used. */
    bool training;  /* The phase. Training uses random crops and augmentation; testing uses a center crop. */
    bool shuffle;   /* Reshuffle each epoch. Otherwise records come in storage order. */
    bool drop_last; /* Drop an epoch's last batch if it is incomplete. */
    int32_t batch_size;  /* The default is the layer's, or 1. */
    int32_t threads;     /* Max worker threads. The default is one per core. */
    uint64_t seed;       /* The default is 1. */
    int64_t cache_bytes; /* Decoded images are cached if all fit in this: 2 GB by default; -1 disables it. */
    /* If `ranks` is above 1, this loader reads every ranks-th batch. All ranks get the same number of full
     * batches: the last ones wrap into the next epoch unless `drop_last` is set. */
    int32_t rank, ranks;

    /* Without `model`, these define the data layer. They apply in this order. */
    bool ssd_augmentation; /* In training: SSD's color distortion, expansion and crop sampling. */
    int32_t resize_height, resize_width;
    int32_t random_resized_crop; /* The output side length. Testing resizes and center-crops. */
    int32_t crop;                /* The side length of a square crop. */
    bool mirror;                 /* Random horizontal flip, in training. */
    const char *transform;       /* More fields of a transform_param, such as "scale: 0.00390625". */

    /* The output layout, with or without `model`. */
    bool channels_first; /* [channels][height][width] instead of [height][width][channels]. */
    /* RGB order. Otherwise channels are in the order that a net receives: BGR, unless the store holds raw RGB
     * pixels, as CIFAR's does. */
    bool rgb;
    /* Normalization, applied last: (value - mean) / std. Pixels range from 0 to 255 unless the transform
     * scales them. Pass no value, one, or one per output channel. */
    const float *mean, *std;
    size_t mean_count, std_count;
} sl_loader_settings;

typedef struct sl_loader_shape {
    uint64_t records, batches; /* Records in the store, and this rank's batches per epoch. */
    int32_t batch_size, height, width, channels;
    int32_t most_boxes; /* A batch's box capacity per image. 0 if images have one label. */
} sl_loader_shape;

/* The caller may read and modify all of its arrays. */
typedef struct sl_image_batch {
    int32_t count;     /* Below the batch size only at the end of an epoch. */
    float *images;     /* [count] images, aligned to 64 bytes. */
    int64_t *labels;   /* [count] or, for detection, [count][most_boxes] padded with -1. */
    uint64_t *records; /* [count] record indices in the store. */
    /* NULL unless the records have boxes. */
    int32_t *box_counts; /* [count] */
    float *boxes;    /* [count][most_boxes][4]: xmin, ymin, xmax and ymax, normalized by the output size. */
    bool *difficult; /* [count][most_boxes] */
} sl_image_batch;

/* Starts no thread. Stores of sequences are rejected. */
sl_status sl_loader_create(const sl_loader_settings *settings, sl_loader **loader, sl_error *err);
void sl_loader_close(sl_loader *loader);

/* Both results are valid until the loader is closed. Do not close the store. */
const sl_loader_shape *sl_loader_describe(const sl_loader *loader);
sl_store *sl_loader_store(const sl_loader *loader);

/* Cancels any epoch in progress, and starts `epoch`. Epochs count from 0. */
sl_status sl_loader_start_epoch(sl_loader *loader, uint64_t epoch, sl_error *err);

/* Waits for the next batch, and transfers its ownership without copying. Any number of batches may be held,
 * even after the loader is closed. Returns SL_END after the epoch's last batch. A bad record fails the batch
 * that holds it, and every later call of that epoch. */
sl_status sl_loader_take(sl_loader *loader, sl_image_batch **batch, sl_error *err);
/* Thread-safe. */
void sl_image_batch_release(sl_image_batch *batch);

/* ---- Networks: a Caffe net on a device, with the data layers that feed it. */

typedef struct sl_network sl_network;

typedef struct sl_network_settings {
    size_t size;
    const char *model;   /* The net's prototxt. */
    const char *weights; /* Comma-separated .caffemodel paths. May be NULL. */
    const char *device;  /* "cpu", the default; "cuda" or "cuda:N" for a GPU; or a backend, such as "avx2". */
    int32_t threads;     /* The default is one per core. */
    bool training;       /* Phase TRAIN, which shuffles the data, instead of TEST. */
    const char *stages;  /* Comma-separated stages, for include and exclude rules. */
    int32_t level;       /* Also for include and exclude rules. */
    const char *data;    /* If not NULL, a store that replaces the source of the net's one data layer. */
    int32_t batch_size;  /* If not 0, overrides the net's. */
    uint64_t seed;       /* For weight initialization, data order and dropout. The default is 1. */
    /* Of convolutions and matrix products: "fp32", the default, "tf32" (GPU only) or "bf16". */
    const char *precision;
} sl_network_settings;

sl_status sl_network_open(const sl_network_settings *settings, sl_network **network, sl_error *err);
/* A no-op for a solver's network. */
void sl_network_close(sl_network *network);

enum { SL_ARRAY_MAX_AXES = 8 };

/* A blob, or one of a layer's parameter blobs. */
typedef struct sl_array {
    const char *name;  /* Of the blob, or of the parameter's layer. */
    int32_t parameter; /* The index among the layer's parameters, or -1 for a blob. */
    bool input;        /* The caller fills it: it is a top of an Input or MemoryData layer. */
    bool output;       /* No layer reads it, or it is a loss. */
    int32_t axes, sizes[SL_ARRAY_MAX_AXES]; /* In Caffe's order, like the values: [n][c][h][w]. */
    size_t count;
} sl_array;

/* Blobs come first and then parameters, each in layer order. Their indices never change. */
size_t sl_network_array_count(const sl_network *network);
/* NULL if `array` is out of range. Valid until the network is closed, and updated by reshapes. */
const sl_array *sl_network_array(const sl_network *network, size_t array);
/* Returns SL_NOT_FOUND, with a spelling suggestion, if there is no match. */
sl_status sl_network_find(const sl_network *network, const char *name, int32_t parameter, size_t *array,
                          sl_error *err);

/* These return an array's values or gradients in host memory, which is valid until the network is closed and
 * is updated by every later pass, step and load. Call them again after a reshape.
 *
 * Writes to the data of inputs and parameters take effect at the next forward pass, step or save. Values
 * written to the diff of a non-loss output are its gradient in sl_network_backward(), except in a solver's
 * training net. Everything else is read-only. Each backward pass overwrites the gradients; they never
 * accumulate.
 *
 * Layers are fused until you request an intermediate blob, or a blob's diff. The first such request repeats
 * the last pass to compute it, with the current weights: after a solver's step, the updated ones. */
sl_status sl_network_data(sl_network *network, size_t array, float **values, sl_error *err);
sl_status sl_network_diff(sl_network *network, size_t array, float **values, sl_error *err);

/* Data layers read their next batch, wrapping around at the end of the store. `loss` may be NULL. */
sl_status sl_network_forward(sl_network *network, float *loss, sl_error *err);
/* Computes the gradients of the last forward pass. */
sl_status sl_network_backward(sl_network *network, sl_error *err);

/* Reshapes and zeroes a top of an Input layer. Not for a solver's network. The other blobs are reshaped by
 * sl_network_reshape() or the next forward pass, which fail while the shapes are invalid for the layers. */
sl_status sl_network_resize_input(sl_network *network, size_t array, const int32_t *sizes, int32_t axes,
                                  sl_error *err);
sl_status sl_network_reshape(sl_network *network, sl_error *err);

/* Layers are matched by name. `paths` has the format of sl_network_settings.weights. */
sl_status sl_network_load(sl_network *network, const char *paths, sl_error *err);
/* Writes a .caffemodel atomically. */
sl_status sl_network_save(sl_network *network, const char *path, sl_error *err);

/* ---- Solvers: training as a Caffe solver file describes it, with its tests, snapshots and log. */

typedef struct sl_solver sl_solver;

/* All but `solver` override the file, as the options of `train` do. */
typedef struct sl_solver_settings {
    size_t size;
    const char *solver;   /* The solver's prototxt. */
    const char *weights;  /* As in sl_network_settings: initial weights... */
    const char *snapshot; /* ...or a .solverstate to resume. */
    const char *device;   /* As in sl_network_settings. The default follows solver_mode. */
    int32_t threads;
    const char *model, *test_model;
    const char *train_data, *test_data;
    const char *out;    /* The directory for snapshots, metrics.csv and report.html. */
    int32_t batch_size; /* Of the training net. */
    int32_t classes;    /* Resizes the net's classifier to this class count or, for -1, to the data's. */
    int32_t max_iter;
    uint64_t seed;
    bool no_shuffle;
    const char *precision; /* As in sl_network_settings. */
} sl_solver_settings;

/* Validates everything that can be checked before the first step. The nets may have Input layers, which you
 * fill. */
sl_status sl_solver_create(const sl_solver_settings *settings, sl_solver **solver, sl_error *err);
void sl_solver_close(sl_solver *solver);

enum { SL_TO_MAX_ITER = -1 };

/* Runs `steps` iterations, even past max_iter, with the scheduled tests and snapshots. SL_TO_MAX_ITER trains
 * to max_iter, and then writes a snapshot and tests.
 *
 * An interruption or bad data stops it after a snapshot of the current state. A NaN or infinite loss
 * (SL_DIVERGED) stops it before the update. The solver remains usable after any of these. */
sl_status sl_solver_train(sl_solver *solver, int steps, sl_error *err);
int sl_solver_iteration(const sl_solver *solver);

/* Writes <snapshot_prefix>_iter_N.caffemodel and .solverstate. */
sl_status sl_solver_save(sl_solver *solver, sl_error *err);
/* The .caffemodel of the latest snapshot, or NULL. */
const char *sl_solver_saved_weights(const sl_solver *solver);
/* Restores a .solverstate. After a failure the weights and the history may be partly replaced. */
sl_status sl_solver_restore(sl_solver *solver, const char *path, sl_error *err);

/* The networks share their parameters, and are valid until the solver is closed. For threading they count as
 * one handle with it. */
sl_network *sl_solver_network(const sl_solver *solver);
size_t sl_solver_test_count(const sl_solver *solver);
/* NULL if `test` is out of range. */
sl_network *sl_solver_test_network(const sl_solver *solver, size_t test);

/* Gets the zero-based `result` of a test net's latest test: each scalar output, or "mAP" for detections.
 * Returns false if `result` is out of range, and before any test. *name is valid until the solver is
 * closed. */
bool sl_solver_test_result(const sl_solver *solver, size_t test, size_t result, const char **name,
                           double *value);

#ifdef __cplusplus
}
#endif

#endif
