#include "formats/caffe/text/printer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/caffe/text/scalars.h"

static sl_status print_quoted(const uint8_t *bytes, size_t size, sl_buffer *text, sl_error *err)
{
    SL_TRY(sl_buffer_append(text, "\"", 1, err));
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] < ' ' || bytes[i] > '~')
            SL_TRY(sl_buffer_printf(text, err, "\\%03o", bytes[i]));
        else
            SL_TRY(sl_buffer_printf(text, err, "%s%c", strchr("\"\\", bytes[i]) ? "\\" : "", bytes[i]));
    }
    return sl_buffer_append(text, "\"", 1, err);
}

sl_short_text sl_format_float(double value, bool single_precision)
{
    sl_short_text formatted = {"nan"};
    for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG && !isnan(value); digits++) {
        snprintf(formatted.text, sizeof formatted.text, "%.*g", digits, value);
        double parsed = strtod(formatted.text, nullptr);
        if (single_precision ? (float)parsed == (float)value : parsed == value)
            break;
    }
    return formatted;
}

static sl_status print_scalar(const sl_field *field, const void *stored, sl_buffer *text, sl_error *err)
{
    sl_scalar value = {0};
    memcpy(&value, stored, sl_field_get_value_size(field));
    const ProtobufCEnumValue *enum_value =
        field->type == PROTOBUF_C_TYPE_ENUM
            ? protobuf_c_enum_descriptor_get_value(field->descriptor, value.int32)
            : nullptr;
    if (enum_value)
        return sl_buffer_printf(text, err, "%s", enum_value->name);
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
        return print_quoted((const uint8_t *)value.string, strlen(value.string), text, err);
    case PROTOBUF_C_TYPE_BYTES:
        return print_quoted(value.bytes.data, value.bytes.len, text, err);
    case PROTOBUF_C_TYPE_FLOAT:
        return sl_buffer_printf(text, err, "%s", sl_format_float(value.float32, true).text);
    case PROTOBUF_C_TYPE_DOUBLE:
        return sl_buffer_printf(text, err, "%s", sl_format_float(value.float64, false).text);
    case PROTOBUF_C_TYPE_BOOL:
        return sl_buffer_printf(text, err, "%s", value.int32 ? "true" : "false");
    case PROTOBUF_C_TYPE_UINT32:
        return sl_buffer_printf(text, err, "%" PRIu32, value.uint32);
    case PROTOBUF_C_TYPE_INT64:
        return sl_buffer_printf(text, err, "%" PRId64, value.int64);
    default:
        return sl_buffer_printf(text, err, "%" PRId32, value.int32);
    }
}

static sl_status print_message(const ProtobufCMessage *message, int indent, sl_buffer *text, sl_error *err);

static sl_status print_value(const sl_field *field, const void *stored, int indent, sl_buffer *text,
                             sl_error *err)
{
    bool is_message = field->type == PROTOBUF_C_TYPE_MESSAGE;
    SL_TRY(sl_buffer_printf(text, err, "%*s%s%s", indent, "", field->name, is_message ? " {\n" : ": "));
    if (!is_message) {
        SL_TRY(print_scalar(field, stored, text, err));
        return sl_buffer_append(text, "\n", 1, err);
    }
    const ProtobufCMessage *nested;
    memcpy(&nested, stored, sizeof nested);
    SL_TRY(print_message(nested, indent + 2, text, err));
    return sl_buffer_printf(text, err, "%*s}\n", indent, "");
}

static sl_status print_message(const ProtobufCMessage *message, int indent, sl_buffer *text, sl_error *err)
{
    const sl_message_type *type = message->descriptor;
    for (const sl_field *field = type->fields; field < type->fields + type->n_fields; field++) {
        const char *values = (const char *)message + field->offset;
        size_t count = sl_field_is_set(message, field);
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            memcpy(&count, (const char *)message + field->quantifier_offset, sizeof count);
            memcpy(&values, (const void *)values, sizeof values);
        }
        for (size_t i = 0; i < count; i++)
            SL_TRY(print_value(field, values + i * sl_field_get_value_size(field), indent, text, err));
    }
    return SL_OK;
}

sl_status sl_text_format_print(const ProtobufCMessage *message, sl_buffer *text, sl_error *err)
{
    return print_message(message, 0, text, err);
}
