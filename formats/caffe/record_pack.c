/* Serializes Datum and AnnotatedDatum, byte for byte as Caffe's converters do. */
#include <stdlib.h>

#include "formats/caffe/record.h"
#include "formats/caffe/record_fields.h"

enum { MAX_VARINT_BYTES = 10 };

typedef struct ranked_box {
    int64_t rank;
    size_t index;
    sl_record_box box;
} ranked_box;

static int compare_ranks(const void *first, const void *second)
{
    const ranked_box *a = first, *b = second;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

sl_status sl_boxes_group(sl_record_box *boxes, size_t count, sl_error *err)
{
    if (count < 3)
        return SL_OK;
    ranked_box *ranked = calloc(count, sizeof *ranked);
    if (!ranked)
        return sl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        ranked[i] = (ranked_box){boxes[i].label, i, boxes[i]};
    qsort(ranked, count, sizeof *ranked, compare_ranks);
    for (size_t i = 0; i < count; i++) {
        bool starts_group = i == 0 || ranked[i].box.label != ranked[i - 1].box.label;
        ranked[i].rank = starts_group ? (int64_t)ranked[i].index : ranked[i - 1].rank;
    }
    qsort(ranked, count, sizeof *ranked, compare_ranks);
    for (size_t i = 0; i < count; i++)
        boxes[i] = ranked[i].box;
    free(ranked);
    return SL_OK;
}

/* Counts bytes, and also writes them unless `start` is NULL: a length prefix needs a sizing pass. */
typedef struct wire_writer {
    uint8_t *start;
    size_t size;
} wire_writer;

static void write_bytes(wire_writer *out, const void *bytes, size_t size)
{
    if (out->start)
        memcpy(out->start + out->size, bytes, size);
    out->size += size;
}

/* Protobuf sign-extends a negative int32 to 64 bits. */
static void write_varint_field(wire_writer *out, uint8_t tag, int64_t number)
{
    uint8_t bytes[1 + MAX_VARINT_BYTES] = {tag};
    size_t size = 1;
    uint64_t bits = (uint64_t)number;
    for (; bits >= 0x80; bits >>= 7)
        bytes[size++] = (uint8_t)(bits | 0x80);
    bytes[size++] = (uint8_t)bits;
    write_bytes(out, bytes, size);
}

static void write_float_field(wire_writer *out, uint8_t tag, float value)
{
    write_bytes(out, &tag, 1);
    write_bytes(out, &value, sizeof value);
}

typedef void message_writer(wire_writer *out, const void *message);

static void write_message_field(wire_writer *out, uint8_t tag, message_writer *write_body,
                                const void *message)
{
    wire_writer counter = {0};
    write_body(&counter, message);
    write_varint_field(out, tag, (int64_t)counter.size);
    if (out->start)
        write_body(out, message);
    else
        out->size += counter.size;
}

static void write_datum(wire_writer *out, const void *message)
{
    const sl_datum *datum = message;
    if (datum->channels || datum->height || datum->width) {
        write_varint_field(out, TAG(CHANNELS, VARINT), datum->channels);
        write_varint_field(out, TAG(HEIGHT, VARINT), datum->height);
        write_varint_field(out, TAG(WIDTH, VARINT), datum->width);
    }
    if (datum->data.size) {
        write_varint_field(out, TAG(DATA, DELIMITED), (int64_t)datum->data.size);
        write_bytes(out, datum->data.data, datum->data.size);
    }
    write_varint_field(out, TAG(LABEL, VARINT), datum->label);
    for (size_t i = 0; i < datum->float_count; i++)
        write_float_field(out, TAG(FLOAT_DATA, FIXED32), sl_datum_get_float(datum, i));
    if (datum->encoded || datum->has_explicit_encoded)
        write_varint_field(out, TAG(ENCODED, VARINT), datum->encoded);
}

static void write_bbox(wire_writer *out, const void *message)
{
    const sl_record_box *box = message;
    write_float_field(out, TAG(XMIN, FIXED32), box->xmin);
    write_float_field(out, TAG(YMIN, FIXED32), box->ymin);
    write_float_field(out, TAG(XMAX, FIXED32), box->xmax);
    write_float_field(out, TAG(YMAX, FIXED32), box->ymax);
    write_varint_field(out, TAG(DIFFICULT, VARINT), box->difficult);
}

/* Boxes of one label. */
typedef struct box_group {
    const sl_record_box *boxes;
    size_t count;
} box_group;

/* Writes the annotation of the group's last box. */
static void write_annotation(wire_writer *out, const void *message)
{
    const box_group *group = message;
    write_varint_field(out, TAG(INSTANCE_ID, VARINT), (int64_t)group->count - 1);
    write_message_field(out, TAG(BBOX, DELIMITED), write_bbox, &group->boxes[group->count - 1]);
}

static void write_annotation_group(wire_writer *out, const void *message)
{
    const box_group *group = message;
    write_varint_field(out, TAG(GROUP_LABEL, VARINT), group->boxes->label);
    for (size_t count = 1; count <= group->count; count++)
        write_message_field(out, TAG(ANNOTATION, DELIMITED), write_annotation,
                            &(box_group){group->boxes, count});
}

/* The boxes must already be grouped by label. */
static void write_annotated_datum(wire_writer *out, const void *message)
{
    const sl_record *record = message;
    write_message_field(out, TAG(DATUM, DELIMITED), write_datum, &record->datum);
    if (record->detection)
        write_varint_field(out, TAG(TYPE, VARINT), 0);
    for (size_t start = 0, end = 0; start < record->box_count; start = end) {
        while (end < record->box_count && record->boxes[end].label == record->boxes[start].label)
            end++;
        write_message_field(out, TAG(GROUP, DELIMITED), write_annotation_group,
                            &(box_group){record->boxes + start, end - start});
    }
}

static sl_status pack_message(message_writer *write_body, const void *message, sl_buffer *bytes,
                              sl_error *err)
{
    wire_writer counter = {0};
    write_body(&counter, message);
    if (counter.size > INT32_MAX)
        return sl_fail(err, SL_INVALID, "a Caffe record holds at most 2 GB; use smaller images");
    SL_TRY(sl_buffer_resize(bytes, counter.size, err));
    write_body(&(wire_writer){.start = bytes->data}, message);
    return SL_OK;
}

sl_status sl_datum_pack(const sl_datum *datum, sl_buffer *record, sl_error *err)
{
    return pack_message(write_datum, datum, record, err);
}

sl_status sl_annotated_pack(const sl_datum *datum, const sl_record_box *boxes, size_t box_count,
                            sl_buffer *record, sl_error *err)
{
    sl_record grouped = {.detection = true, .datum = *datum, .box_count = box_count};
    grouped.boxes = calloc(box_count + 1, sizeof *boxes);
    if (!grouped.boxes)
        return sl_fail_memory(err);
    for (size_t i = 0; i < box_count; i++)
        grouped.boxes[i] = boxes[i];
    sl_status status = sl_boxes_group(grouped.boxes, box_count, err);
    if (status == SL_OK)
        status = pack_message(write_annotated_datum, &grouped, record, err);
    sl_record_free(&grouped);
    return status;
}

sl_status sl_record_pack(const sl_record *record, sl_buffer *bytes, sl_error *err)
{
    if (record->kind == SL_RECORD_DATUM)
        return sl_datum_pack(&record->datum, bytes, err);
    if (!record->detection)
        return pack_message(write_annotated_datum, record, bytes, err);
    return sl_annotated_pack(&record->datum, record->boxes, record->box_count, bytes, err);
}
