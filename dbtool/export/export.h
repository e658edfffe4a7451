/* The state of `dbtool export`, and the interface of its output formats. */
#ifndef SL_DBTOOL_EXPORT_H
#define SL_DBTOOL_EXPORT_H

#include "common/image/decode.h"
#include "dbtool/shared/file_names.h"
#include "dbtool/shared/output.h"

/* Store fields that a format may drop. */
typedef enum export_field {
    FIELD_KEYS = 1 << 0,
    FIELD_SOURCES = 1 << 1,
    FIELD_IDS = 1 << 2,
    FIELD_LABELS = 1 << 3,
    FIELD_BOXES = 1 << 4,
    FIELD_DIFFICULT = 1 << 5,
    FIELD_FLOATS = 1 << 6,
    FIELD_RGB = 1 << 7,
} export_field;

typedef struct export_job export_job;

typedef struct export_format {
    const char *name;
    unsigned dropped_fields;
    bool needs_boxes;
    bool class_directories; /* Class names become file names. */
    size_t state_size;
    sl_status (*begin)(export_job *job, sl_error *err);
    sl_status (*add)(export_job *job, const input_record *record, sl_error *err);
    sl_status (*finish)(export_job *job, sl_error *err);
    void (*release)(export_job *job); /* Always runs, before anything is removed. May be NULL. */
} export_format;

extern const export_format export_format_voc, export_format_coco, export_format_yolo, export_format_directory,
    export_format_lmdb, export_format_leveldb;

struct export_job {
    const export_format *format;
    void *state; /* The format's own, zero-initialized. */
    input_store input;
    bool detection;
    const char *directory, *scratch, *split;

    /* Every label that is named or used, except an unused background; and for each a unique name that is
     * valid on one line of any format. */
    sl_store_summary classes;
    const char **class_names;

    unsigned present_fields; /* The fields seen in the store's records. */
    uint64_t image_count, renamed_files, renamed_classes, changed_ids, changed_keys;
    sl_hash_set used_names;
    sl_buffer text, png;
    sl_image_decoder decoder;
    sl_image pixels;
    sl_arena arena;
};

sl_status export_assign_class_names(export_job *job, sl_error *err);
/* Finds the index of `label` in job->classes. */
sl_status export_find_class(const export_job *job, int32_t label, size_t *index, sl_error *err);
/* Writes labelmap.prototxt with the exported names. */
sl_status export_write_labelmap(export_job *job, sl_error *err);

typedef struct exported_image {
    file_name stem;
    char name[256];
    sl_image_shape shape; /* Upright, as the boxes are. */
} exported_image;

/* Writes a record's image file into `directory`, relative to the output. Raw pixels are encoded as PNG. */
sl_status export_write_image(export_job *job, const input_record *record, const char *directory,
                             exported_image *image, sl_error *err);

/* Computes the shortest decimal that round-trips to `fraction` when divided by `side`, as text and in
 * *pixels. */
sl_short_text format_pixel_coordinate(float fraction, int32_t side, double *pixels);

/* Paths are relative to the output. */
sl_status export_make_directory(const export_job *job, const char *directory, sl_error *err);
sl_status export_write_file(const export_job *job, const char *directory, const char *stem,
                            const char *extension, sl_bytes content, sl_error *err);
/* Makes the whole output durable. Nothing else here syncs. */
sl_status export_sync(const export_job *job, sl_error *err);

/* A buffered text file. Append to `pending`, and flush periodically. Safe to close if zero-initialized. */
typedef struct text_file {
    sl_file *file;
    sl_buffer pending;
} text_file;

sl_status text_file_create(const export_job *job, const char *directory, const char *stem,
                           const char *extension, text_file *text, sl_error *err);
/* Unless `force`, writes only once enough bytes are pending. */
sl_status text_file_flush(text_file *text, bool force, sl_error *err);
void text_file_close(text_file *text);

/* Appends a quoted JSON string, which is also valid YAML. */
sl_status append_json_string(sl_buffer *text, sl_bytes value, sl_error *err);

#endif
