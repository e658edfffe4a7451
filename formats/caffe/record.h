/* Zero-copy parsing, and serialization, of Caffe's Datum and Caffe-SSD's AnnotatedDatum. Runs once per
 * record. */
#ifndef SL_CAFFE_RECORD_H
#define SL_CAFFE_RECORD_H

#include <string.h>

#include "common/base/buffer.h"
#include "common/store/summary.h"

/* A view into the bytes that it was parsed from. Absent fields are zero. */
typedef struct sl_datum {
    int32_t channels, height, width; /* Stock Caffe omits these from an encoded record. */
    int32_t label;
    bool encoded;              /* `data` is a whole image file. */
    bool has_explicit_encoded; /* `encoded: false` is serialized, as Caffe's image converters do. */
    sl_bytes data; /* If not encoded, pixels, at (c * height + y) * width + x. Empty for floats. */
    /* float_data, used only when `data` is empty. Read it with sl_datum_get_float(). */
    const uint8_t *floats;
    size_t float_count, float_stride;
} sl_datum;

/* Succeeds only for an encoded record with nonempty data, or for one with a positive shape and exactly
 * channels * height * width bytes or floats. The error does not name the record; the caller adds that. */
sl_status sl_datum_view(sl_bytes record, sl_datum *datum, sl_error *err);

static inline float sl_datum_get_float(const sl_datum *datum, size_t index)
{
    float value;
    memcpy(&value, datum->floats + index * datum->float_stride, sizeof value);
    return value;
}

/* Wraps a token sequence in a Datum, which borrows `tokens`. */
static inline sl_datum sl_datum_from_tokens(const float *tokens, size_t count)
{
    return (sl_datum){.channels = 1,
                      .height = 1,
                      .width = (int32_t)count,
                      .label = -1,
                      .floats = (const uint8_t *)tokens,
                      .float_count = count,
                      .float_stride = sizeof *tokens};
}

/* Succeeds only if the datum is a sequence whose tokens are all integers in [0, `vocabulary_size`). */
sl_status sl_sequence_validate(const sl_datum *datum, size_t vocabulary_size, sl_error *err);

/* Replaces the content of *record with the bytes that Caffe's converters write for `datum`. */
sl_status sl_datum_pack(const sl_datum *datum, sl_buffer *record, sl_error *err);

/* A Datum or an AnnotatedDatum. Zero-initialize it; reusing it for successive records seldom allocates. */
typedef struct sl_record {
    sl_record_kind kind;
    /* It has an annotation type or boxes. Caffe-SSD also wraps plain labelled images in an AnnotatedDatum. */
    bool detection;
    sl_datum datum;
    sl_record_box *boxes; /* In stored order, with their groups' labels and no original ids. */
    size_t box_count, box_capacity;
} sl_record;

/* Detects the record kind from its content. The datum is validated as by sl_datum_view(), and points into
 * `bytes`. Free the record whether or not this succeeds. */
sl_status sl_record_view(sl_bytes bytes, sl_record *record, sl_error *err);
void sl_record_free(sl_record *record);

/* Sorts boxes into their stored order: grouped by label, in order of first appearance. */
sl_status sl_boxes_group(sl_record_box *boxes, size_t count, sl_error *err);

/* Replaces the content of *record with the bytes that Caffe-SSD's convert_annoset writes for detection. The
 * boxes may come in any order. Caffe-SSD gives the datum its shape and a label of -1; so should the caller.
 */
sl_status sl_annotated_pack(const sl_datum *datum, const sl_record_box *boxes, size_t box_count,
                            sl_buffer *record, sl_error *err);

/* Serializes a record of any kind, including an AnnotatedDatum that is not for detection. */
sl_status sl_record_pack(const sl_record *record, sl_buffer *bytes, sl_error *err);

#endif
