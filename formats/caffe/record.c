/* Zero-copy wire-format parser for Datum and AnnotatedDatum. */
#include "formats/caffe/record.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>

#include "common/base/byte_reader.h"
#include "formats/caffe/record_fields.h"

enum { TAGGED_FLOAT_BYTES = 1 + sizeof(float) };

typedef struct wire_field {
    uint64_t tag, number;
    sl_bytes bytes;
} wire_field;

static bool read_wire_field(sl_bytes *remaining, wire_field *field)
{
    if (!sl_bytes_read_varint(remaining, &field->tag) || field->tag >> 3 == 0)
        return false;
    switch (field->tag & 7) {
    case VARINT:
        return sl_bytes_read_varint(remaining, &field->number);
    case DELIMITED:
        return sl_bytes_read_varint(remaining, &field->number) &&
               sl_bytes_read_slice(remaining, field->number, &field->bytes);
    case FIXED32:
        return sl_bytes_read_slice(remaining, 4, &field->bytes);
    case FIXED64:
        return sl_bytes_read_slice(remaining, 8, &field->bytes);
    default:
        return false;
    }
}

/* Protobuf libraries write floats contiguously, packed or each with its tag, so a stride can describe
 * them. */
static bool add_floats(sl_datum *datum, sl_bytes floats, size_t stride)
{
    if (!datum->float_count) {
        datum->floats = floats.data;
        datum->float_stride = stride;
    } else if (stride != datum->float_stride ||
               (size_t)(floats.data - datum->floats) != datum->float_count * stride) {
        return false;
    }
    datum->float_count += floats.size / sizeof(float);
    return floats.size % sizeof(float) == 0;
}

static sl_status set_datum_field(sl_datum *datum, const wire_field *field, sl_error *err)
{
    switch (field->tag) {
    case TAG(CHANNELS, VARINT):
        datum->channels = (int32_t)field->number;
        break;
    case TAG(HEIGHT, VARINT):
        datum->height = (int32_t)field->number;
        break;
    case TAG(WIDTH, VARINT):
        datum->width = (int32_t)field->number;
        break;
    case TAG(DATA, DELIMITED):
        datum->data = field->bytes;
        break;
    case TAG(LABEL, VARINT):
        datum->label = (int32_t)field->number;
        break;
    case TAG(ENCODED, VARINT):
        datum->encoded = field->number != 0;
        datum->has_explicit_encoded = !datum->encoded;
        break;
    case TAG(FLOAT_DATA, FIXED32):
    case TAG(FLOAT_DATA, DELIMITED):
        if (!add_floats(datum, field->bytes,
                        (field->tag & 7) == FIXED32 ? TAGGED_FLOAT_BYTES : sizeof(float)))
            return sl_fail(err, SL_INVALID,
                           "its float_data is not contiguous; write it with a protobuf library");
        break;
    case TAG(CHANNELS, DELIMITED):
        return sl_fail(
            err, SL_UNSUPPORTED,
            "it is a Caffe-SSD AnnotatedDatum where a Datum is needed; use a classification dataset");
    default: /* Like Caffe, skip the fields that forks have added. */
        break;
    }
    return SL_OK;
}

static sl_status validate_datum(const sl_datum *datum, sl_error *err)
{
    if (datum->encoded && !datum->data.size)
        return sl_fail(err, SL_INVALID, "it is marked as encoded but holds no image; convert the data again");
    if (datum->encoded)
        return SL_OK;
    size_t actual_count = datum->data.size ? datum->data.size : datum->float_count, expected_count;
    if (datum->channels > 0 && datum->height > 0 && datum->width > 0 &&
        !ckd_mul(&expected_count, (int64_t)datum->channels * datum->height, datum->width) &&
        actual_count == expected_count)
        return SL_OK;
    return sl_fail(err, SL_INVALID,
                   "it holds %zu values but gives its shape as %" PRId32 "x%" PRId32 "x%" PRId32
                   "; convert the data again",
                   actual_count, datum->channels, datum->height, datum->width);
}

static sl_status fail_syntax(sl_error *err)
{
    return sl_fail(err, SL_INVALID, "it is not a Caffe Datum; the database is corrupt or not Caffe's");
}

sl_status sl_datum_view(sl_bytes record, sl_datum *datum, sl_error *err)
{
    *datum = (sl_datum){0};
    while (record.size) {
        wire_field field = {0};
        if (!read_wire_field(&record, &field))
            return fail_syntax(err);
        SL_TRY(set_datum_field(datum, &field, err));
    }
    return validate_datum(datum, err);
}

static bool parse_bbox(sl_bytes remaining, sl_record_box *box)
{
    float *const corners[] = {&box->xmin, &box->ymin, &box->xmax, &box->ymax};
    while (remaining.size) {
        wire_field field = {0};
        if (!read_wire_field(&remaining, &field))
            return false;
        if ((field.tag & 7) == FIXED32 && field.tag >> 3 <= YMAX)
            memcpy(corners[(field.tag >> 3) - XMIN], field.bytes.data, sizeof(float));
        else if (field.tag == TAG(DIFFICULT, VARINT))
            box->difficult = field.number != 0;
    }
    return true;
}

static sl_status parse_annotation(sl_bytes remaining, sl_record *record, sl_error *err)
{
    if (record->box_count == SL_MAX_BOXES)
        return sl_fail(err, SL_INVALID, "it is past the limit of %d boxes; convert the data again",
                       SL_MAX_BOXES);
    SL_TRY(SL_RESERVE(record->boxes, record->box_capacity, record->box_count + 1, err));
    sl_record_box *box = &record->boxes[record->box_count++];
    *box = (sl_record_box){0};
    while (remaining.size) {
        wire_field field = {0};
        if (!read_wire_field(&remaining, &field) ||
            (field.tag == TAG(BBOX, DELIMITED) && !parse_bbox(field.bytes, box)))
            return fail_syntax(err);
    }
    return SL_OK;
}

static sl_status parse_annotation_group(sl_bytes remaining, sl_record *record, sl_error *err)
{
    size_t first = record->box_count;
    int32_t label = 0;
    while (remaining.size) {
        wire_field field = {0};
        if (!read_wire_field(&remaining, &field))
            return fail_syntax(err);
        if (field.tag == TAG(GROUP_LABEL, VARINT))
            label = (int32_t)field.number;
        else if (field.tag == TAG(ANNOTATION, DELIMITED))
            SL_TRY(parse_annotation(field.bytes, record, err));
    }
    for (size_t i = first; i < record->box_count; i++)
        record->boxes[i].label = label;
    return SL_OK;
}

/* Field 1 is a varint in a Datum and a message in an AnnotatedDatum. */
static bool find_inner_datum(sl_bytes remaining, sl_bytes *datum)
{
    wire_field field = {0};
    while (read_wire_field(&remaining, &field) && field.tag != TAG(CHANNELS, VARINT)) {
        *datum = field.bytes;
        if (field.tag == TAG(DATUM, DELIMITED))
            return true;
    }
    return false;
}

sl_status sl_record_view(sl_bytes bytes, sl_record *record, sl_error *err)
{
    *record = (sl_record){.boxes = record->boxes, .box_capacity = record->box_capacity};
    sl_bytes inner;
    if (!find_inner_datum(bytes, &inner))
        return sl_datum_view(bytes, &record->datum, err);
    record->kind = SL_RECORD_ANNOTATED_DATUM;
    while (bytes.size) {
        wire_field field = {0};
        if (!read_wire_field(&bytes, &field))
            return fail_syntax(err);
        record->detection |= field.tag == TAG(TYPE, VARINT) || field.tag == TAG(GROUP, DELIMITED);
        if (field.tag == TAG(GROUP, DELIMITED))
            SL_TRY(parse_annotation_group(field.bytes, record, err));
    }
    return sl_datum_view(inner, &record->datum, err);
}

void sl_record_free(sl_record *record)
{
    free(record->boxes);
    *record = (sl_record){0};
}

sl_status sl_sequence_validate(const sl_datum *datum, size_t vocabulary_size, sl_error *err)
{
    if (datum->data.size || datum->float_count != (size_t)datum->width)
        return sl_fail(err, SL_INVALID, "it is not a sequence of tokens; import the text again");
    for (size_t i = 0; i < datum->float_count; i++) {
        float token = sl_datum_get_float(datum, i);
        if (!(token >= 0 && token < (float)vocabulary_size && token == (float)(size_t)token))
            return sl_fail(err, SL_INVALID,
                           "its token %g is not in the vocabulary of %zu; import the text again", token,
                           vocabulary_size);
    }
    return SL_OK;
}
