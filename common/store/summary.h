/* Store and record metadata, available without reading the records. The store treats values as opaque bytes;
 * the caller that writes a record supplies its metadata. */
#ifndef SL_STORE_SUMMARY_H
#define SL_STORE_SUMMARY_H

#include "common/base/buffer.h"

typedef enum sl_record_kind { SL_RECORD_DATUM, SL_RECORD_ANNOTATED_DATUM } sl_record_kind;

/* The tokenization unit of a store of sequences. */
typedef enum sl_token_unit { SL_NO_TOKENS, SL_TOKEN_WORDS, SL_TOKEN_CHARACTERS } sl_token_unit;

/* Token 0 of every vocabulary. It precedes and follows each sequence, and is not stored in records. */
#define SL_BOUNDARY_TOKEN "<eos>"

typedef struct sl_image_shape {
    int32_t channels, height, width;
} sl_image_shape;

typedef struct sl_record_box {
    int32_t label;
    float xmin, ymin, xmax, ymax; /* Normalized by the width and height. */
    bool difficult;
    int64_t original_id; /* Its id in the source dataset, or 0. */
} sl_record_box;

enum { SL_MAX_BOXES = 1 << 20 }; /* In one record. */

/* The index entry of one record. */
typedef struct sl_record_info {
    sl_bytes key;
    sl_bytes source;      /* The source file, with forward slashes. */
    sl_bytes original_id; /* Its id in the source dataset. May be empty. */
    int32_t label;        /* -1 in a detection record. */
    sl_image_shape shape;
    const sl_record_box *boxes;
    size_t box_count;
} sl_record_info;

typedef struct sl_label_count {
    int32_t label;
    uint64_t count; /* Of records; of boxes in a store of annotated records. */
} sl_label_count;

/* The class ids of a dataset such as COCO, indexed by label. They are used only if every class has one. */
typedef struct sl_class_ids {
    const int64_t *ids;
    size_t count;
} sl_class_ids;

typedef struct sl_store_summary {
    const char *backend; /* "lmdb" */
    uint64_t records;    /* At least 1. */
    /* A content hash: equal for stores with the same keys and values in the same order, however they are
     * sharded. That of a bare database covers only its keys and value sizes. */
    uint64_t identity;

    /* A Caffe database without a manifest, for which all later fields are unknown and zero. */
    bool bare;
    sl_record_kind kind;
    const char *const *class_names; /* By label, in UTF-8. There may be none. */
    size_t class_count;
    sl_class_ids class_ids;
    const sl_label_count *labels; /* Those that occur, in ascending order. */
    size_t label_count;
    uint64_t boxes;
    sl_image_shape shape; /* Zeros unless all images share it. */
    /* Raw color planes are RGB, as CIFAR's are. Caffe's usual order is BGR. */
    bool rgb;
    /* If set, each record is a sequence of 1 x 1 x length floats with label -1, and the class names are the
     * vocabulary that they index. */
    sl_token_unit sequences;
    uint64_t tokens;
} sl_store_summary;

/* The dataset's id for a class or, without one, its label. */
static inline int64_t sl_get_class_id(const sl_store_summary *summary, int32_t label)
{
    bool has_id = summary->class_ids.count == summary->class_count && (size_t)label < summary->class_count;
    return has_id ? summary->class_ids.ids[label] : label;
}

#endif
